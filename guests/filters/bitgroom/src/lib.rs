//! Registered filter 32022, BitGroom, for reading.

h5zwasm_registered::export_rounding_filter!(
    32022,
    "BitGroom filter (Zender, 2016 GMD: http://www.geosci-model-dev.net/9/3199/2016)",
    "Reads what BitGroom has rounded"
);
