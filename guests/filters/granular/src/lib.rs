//! Registered filter 32023, Granular BitRound, for reading.

h5zwasm_registered::export_rounding_filter!(
    32023,
    "Granular BitRound filter",
    "Reads what Granular BitRound has rounded"
);
