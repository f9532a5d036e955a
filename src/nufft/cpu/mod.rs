//! The engine that runs on the host.
