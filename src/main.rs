//! The `swathflow` program.

mod cli;

// Tiles come and go by the megabyte, which the system's allocator maps and faults in afresh each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
