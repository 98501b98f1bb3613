//! An algorithm's estimate of its arithmetic and its workspace, made before it runs.

use crate::Result;
use crate::backend::{Access, Backend, LeafSizes, Matrix, Strided, Tiling};
use crate::tuning::schur::SchurSizes;
use crate::types::element::DType;

/// The cost of a call on one matrix. A plain number stands for that many products, and nothing else.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    /// The number of multiply-adds.
    pub products: f64,
    /// The sizes `[m, n, k]` of a typical one of its matrix products, if they are large.
    pub typical_product: [usize; 3],
    /// The number of columns that a factorization must finish one after another.
    pub chain: f64,
    /// A GPU's latency for each of those columns, in seconds.
    pub column_seconds: f64,
    /// The peak workspace, in bytes. An algorithm must state it if an allocation could fail after it has begun to
    /// overwrite a user's array.
    pub workspace: f64,
}

impl From<f64> for Cost {
    fn from(products: f64) -> Self {
        Self { products, ..Self::default() }
    }
}

impl Cost {
    /// The cost of a factorization with `share · m n min(m, n)` multiply-adds.
    pub fn factoring(shape: [usize; 2], share: f64, column_seconds: f64) -> Self {
        let [m, n] = shape.map(|len| len as f64);
        let typical_product = [shape[0] / 2, shape[1] / 2, shape[0].min(shape[1]) / 8];
        Self {
            products: share * m * n * m.min(n),
            typical_product,
            chain: m.min(n),
            column_seconds,
            workspace: 0.0,
        }
    }

    /// The cost of one matrix product of these `sizes`.
    pub fn of_product(sizes: [usize; 3]) -> Self {
        Self {
            products: sizes.map(|len| len as f64).iter().product(),
            typical_product: sizes,
            ..Self::default()
        }
    }

    pub fn with_workspace(self, workspace: f64) -> Self {
        Self { workspace, ..self }
    }

    /// The cost of a batch of `count` matrices. Their column latencies overlap, so those are not counted.
    pub fn times(self, count: usize) -> Self {
        match count as f64 {
            1.0 => self,
            count => Self {
                products: count * self.products,
                chain: 0.0,
                workspace: count * self.workspace,
                ..self
            },
        }
    }
}

/// Turns shapes into bytes of workspace for each member of a batch, on one backend and for one element type.
#[derive(Clone, Copy)]
pub(crate) struct Sizer {
    backend: &'static dyn Backend,
    pub dtype: DType,
    members: usize,
}

impl Sizer {
    /// The sizer for work on these `matrices`, on the backend that holds them.
    pub fn of(matrices: &Strided<impl Access>) -> Self {
        let members = matrices.shape().iter().rev().skip(2).product();
        Self { backend: matrices.backend(), dtype: matrices.dtype(), members }
    }

    pub fn of_matrix(a: &Matrix<impl Access>) -> Self {
        Self { backend: a.backend(), dtype: a.dtype(), members: a.batch_size() }
    }

    /// Whether the device has room now for these `bytes` for each member. A faster method that takes more than the stated workspace asks first.
    pub fn has_room(self, bytes: f64) -> Result<bool> {
        self.backend.can_allocate((bytes * self.members as f64) as usize)
    }

    pub fn leaves(self) -> LeafSizes {
        self.backend.leaf_sizes(self.dtype)
    }

    pub fn tiling(self, order: usize) -> Tiling {
        self.backend.tiling(self.dtype, order, self.members)
    }

    pub fn schur_sizes(self, order: usize) -> SchurSizes {
        self.backend.schur_sizes(self.dtype, order, self.members)
    }

    pub fn matrix(self, rows: usize, cols: usize) -> f64 {
        rows as f64 * cols as f64 * self.dtype.size() as f64
    }

    /// The workspace of a panel leaf: a copy of the panel, and its share of what the backend's threads exchange.
    pub fn panel(self, rows: usize, cols: usize) -> f64 {
        self.matrix(rows, cols.min(self.leaves().panel))
            + (self.leaves().exchange_bytes / self.members.max(1)) as f64
    }

    /// The bytes of a vector of `len` row indices, or of f64.
    pub fn words(self, len: usize) -> f64 {
        8.0 * len as f64
    }

    /// The backend's own workspace for a product, a rank update or a triangular leaf, with `[m, n, k]` up to these `sizes`.
    pub fn product(self, sizes: [usize; 3]) -> f64 {
        self.backend.product_workspace(self.dtype, sizes, self.members > 1) * self.dtype.size() as f64
    }
}
