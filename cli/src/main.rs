//! The `larmor` command.

fn main() -> std::process::ExitCode {
    larmor_cli::run(std::env::args_os())
}
