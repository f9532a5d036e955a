//! The cases that `against_peers.py` repeats. Each leaves its operands and its result in a folder of its own,
//! and prints a line of JSON.

use std::path::{Path, PathBuf};

use anyhow::Result;
use larmor::linalg::{Csr, Operator, Qr, SparseMatrix};
use larmor::ndarray::{Array1, ArrayD, aview1};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Element, io};
use serde_json::json;

use crate::workloads::WORKLOADS;
use crate::{field, milliseconds};

const REPEATS: usize = 10;

struct Case<'a> {
    device: &'a Device,
    kind: &'static str,
    name: String,
    folder: PathBuf,
}

impl<'a> Case<'a> {
    fn new(device: &'a Device, folder: &Path, kind: &'static str, name: String) -> Result<Self> {
        let folder = tempfile::tempdir_in(folder)?.keep();
        Ok(Self {
            device,
            kind,
            name,
            folder,
        })
    }

    fn random<E: Element + From<f32>>(
        &self,
        name: &str,
        shape: &[usize],
    ) -> Result<DeviceArray<E>> {
        let mut rng = fastrand::Rng::with_seed(shape.len() as u64);
        let values = ArrayD::from_shape_simple_fn(shape, || E::from(rng.f32() - 0.5));
        io::write(self.folder.join(name), &values)?;
        Ok(DeviceArray::from_host(self.device, &values)?)
    }

    fn time<E: Element>(
        self,
        shape: &[usize],
        mut job: impl FnMut(&mut DeviceArray<E>) -> larmor::Result<()>,
    ) -> Result<()> {
        let mut result = DeviceArray::zeros(self.device, shape)?;
        let time = milliseconds(self.device, REPEATS, || job(&mut result))?;
        io::write(self.folder.join("result.npy"), &result.to_host()?)?;
        println!(
            "{}",
            json!({"kind": self.kind, "name": self.name, "folder": self.folder, "milliseconds": time})
        );
        Ok(())
    }

    fn product<E: Element + From<f32>>(self, matrix: &SparseMatrix<E>, batch: usize) -> Result<()> {
        let write = |name, indices: &mut dyn Iterator<Item = usize>| {
            io::write(
                self.folder.join(name),
                &Array1::from_iter(indices.map(|index| index as f64)),
            )
        };
        write("indptr.npy", &mut matrix.row_starts())?;
        write("indices.npy", &mut matrix.columns())?;
        io::write(self.folder.join("data.npy"), &aview1(matrix.values()))?;
        let a = Csr::<E>::new(self.device, matrix)?.with_batch(batch)?;
        let x = self.random("x.npy", &a.input_shape())?;
        self.time(&a.output_shape(), |y| a.forward_into(&x, y))
    }
}

pub fn run(device: &Device, folder: &Path) -> Result<()> {
    let case = |kind, name| Case::new(device, folder, kind, name);
    case("product", "CSR, 128³ field map, f32".into())?.product(&field::system()?.0, 1)?;
    let radial = &WORKLOADS[0];
    let matrix = radial
        .plan::<f32>(&radial.trajectory()?, device, false)?
        .interpolation_matrix()?;
    for (name, matrix) in [
        ("interpolation", &matrix),
        ("its adjoint", &matrix.adjoint()?),
    ] {
        for batch in [1, radial.batch] {
            case(
                "product",
                format!("CSR, {} {name}, batch {batch}", radial.name),
            )?
            .product::<Complex32>(matrix, batch)?;
        }
    }
    for [count, rows, columns] in [[65_536, 16, 8], [4096, 128, 64], [64, 384, 128]] {
        let case = case(
            "least squares",
            format!("Least squares, {count} of {rows} × {columns}"),
        )?;
        let (k, y) = (
            case.random::<f32>("k.npy", &[count, rows, columns])?,
            case.random("y.npy", &[count, rows])?,
        );
        let mut qr = Qr::new(&k)?;
        case.time(&[count, columns], |x| {
            qr.set_matrices(&k).and_then(|()| qr.solve_into(&y, x))
        })?;
    }
    for shape @ [rows, length] in [[65_536, 256], [16_384, 1000], [4096, 4096], [256, 65_536]] {
        let case = case("sort", format!("Sort, {rows} rows of {length}"))?;
        let x = case.random::<f32>("x.npy", &shape)?;
        case.time(&shape, |y| y.assign(&x).and_then(|()| y.sort_axis(1)))?;
    }
    Ok(())
}
