fn main() -> std::process::ExitCode {
    nodeboot::main()
}
