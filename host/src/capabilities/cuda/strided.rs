//! The shape of an array in device memory.

/// Where the elements of an array lie on a device.
#[derive(Clone, Debug)]
pub struct Strided {
    /// The address of the first element.
    pub address: u64,
    /// The extents, the slowest first.
    pub shape: Vec<usize>,
    /// The bytes from element to element along each axis.
    pub strides: Vec<isize>,
    /// Bytes per element.
    pub size: usize,
}

impl Strided {
    /// An array in C order.
    pub fn packed(address: u64, shape: &[usize], size: usize) -> Self {
        let stride = |axis: usize| (size * shape[axis + 1..].iter().product::<usize>()) as isize;
        Self { address, shape: shape.into(), strides: (0..shape.len()).map(stride).collect(), size }
    }

    /// One element in every place.
    pub(crate) fn repeating(address: u64, count: usize, size: usize) -> Self {
        Self { address, shape: vec![count], strides: vec![0], size }
    }

    /// The elements that a start, a step and a count for each axis pick.
    ///
    /// # Panics
    ///
    /// If they don't lie within.
    pub fn part(&self, picks: &[[usize; 3]]) -> Self {
        assert_eq!(picks.len(), self.shape.len());
        let mut part = self.clone();
        for (axis, &[start, step, count]) in picks.iter().enumerate() {
            assert!(count == 0 || start + (count - 1) * step < self.shape[axis]);
            let offset = self.strides[axis].wrapping_mul(start as isize);
            part.address = part.address.wrapping_add_signed(offset as i64);
            part.strides[axis] = self.strides[axis].wrapping_mul(step as isize);
            part.shape[axis] = count;
        }
        part
    }

    /// The bytes of its elements.
    pub fn byte_len(&self) -> usize {
        self.size * self.shape.iter().product::<usize>()
    }

    pub(crate) fn is_packed(&self) -> bool {
        let packed = Self::packed(0, &self.shape, self.size).strides;
        (0..packed.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == packed[axis])
    }

    /// The address of its lowest byte, and that after its highest.
    pub(super) fn bounds(&self) -> [i128; 2] {
        let reach = |(&count, &stride): (&usize, &isize)| (count as i128 - 1) * stride as i128;
        let reaches = || self.shape.iter().zip(&self.strides).map(reach);
        let start = i128::from(self.address);
        [
            reaches().filter(|it| *it < 0).fold(start, i128::saturating_add),
            reaches().filter(|it| *it > 0).fold(start + self.size as i128, i128::saturating_add),
        ]
    }
}
