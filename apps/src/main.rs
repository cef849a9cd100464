//! The `jadeflow` command.

/// glibc's allocator keeps each thread's largest use, so a host that runs for months would creep up.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    jadeflow::App::new().main()
}
