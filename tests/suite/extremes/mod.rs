//! Arguments at the edges of what the types allow give results or errors, and never a panic.

mod arrays;
mod draw;
mod linalg;
mod mri;
mod transforms;
