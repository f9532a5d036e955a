//! Arrays whose shape only the library knows, so that Python cannot allocate them beforehand.

use larmor::Note;
use larmor::ndarray::{Array, Dimension};
use pyo3::prelude::*;

use crate::arrays::Typed;
use crate::messages::{NoteFields, note_fields};

/// Memory of ours that `numpy.asarray` takes without a copy, and keeps alive.
#[pyclass(frozen, module = "larmor._core")]
struct Bytes {
    address: usize,
    len: usize,
    _owner: Box<dyn Send + Sync>,
}

#[derive(IntoPyObject)]
struct ArrayInterface {
    version: u8,
    typestr: &'static str,
    shape: (usize,),
    /// The address, and whether it is read-only.
    data: (usize, bool),
}

#[pymethods]
impl Bytes {
    #[getter(__array_interface__)]
    fn array_interface(&self) -> ArrayInterface {
        ArrayInterface {
            version: 3,
            typestr: "|u1",
            shape: (self.len,),
            data: (self.address, false),
        }
    }
}

/// An array's bytes in row-major order, its shape, and the notes that came with it.
#[derive(IntoPyObject)]
pub struct ArrayAndNotes(Bytes, Vec<usize>, Vec<NoteFields>);

impl ArrayAndNotes {
    /// The `array` must be in row-major order.
    pub fn new<E: Typed + Send + Sync>(
        mut array: Array<E, impl Dimension + 'static>,
        notes: &[Note],
    ) -> Self {
        let shape = array.shape().to_vec();
        let elements = array.as_slice_mut().expect("it is in row-major order");
        let bytes = Bytes {
            address: elements.as_mut_ptr().expose_provenance(),
            len: size_of_val(elements),
            _owner: Box::new(array),
        };
        Self(bytes, shape, note_fields(notes))
    }
}
