//! The `jadeflow` command.

fn main() -> std::process::ExitCode {
    jadeflow::App::new().main()
}
