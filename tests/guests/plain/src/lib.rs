//! A compressor on plain wit-bindgen, with no SDK. It imports WASI 0.2 directly, as the output of
//! a wasip2 toolchain does, and with `look=true` it prints what it finds there.

use exports::h5zwasm::plugin::compressor::{
    Error, Guest, Info, Layout, OptionInfo, Options, Stage,
};
use h5zwasm::plugin::types::Value;
use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::{instance_network, tcp_create_socket, udp_create_socket};
use wasip2::{cli, clocks, filesystem, random};

wit_bindgen::generate!({ path: "../../../wit", world: "basic" });

struct Plain;

impl Guest for Plain {
    fn describe() -> Info {
        let (name, kind, help) = ("look".into(), "flag".into(), "Print what WASI shows".into());
        Info {
            name: "plain".into(),
            version: "1".into(),
            summary: "Counts repeated bytes".into(),
            elements: Vec::new(),
            options: vec![OptionInfo { name, kind, help, more: Vec::new() }],
            more: Vec::new(),
        }
    }

    fn plan(_: Options, _: Layout) -> Result<Stage, Error> {
        Ok(Stage { format: 1, traits: Vec::new(), output: None, more: Vec::new() })
    }

    fn encode(options: Options, _: Layout, data: Vec<u8>) -> Result<Vec<u8>, Error> {
        if options.iter().any(|(name, value)| name == "look" && matches!(value, Value::Flag(true)))
        {
            _ = cli::stderr::get_stderr().blocking_write_and_flush(look().as_bytes());
        }
        let runs = data.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(255));
        Ok(runs.flat_map(|run| [run[0], run.len() as u8]).collect())
    }

    fn decode(_: Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>, Error> {
        Ok(data.as_chunks().0.iter().flat_map(|&[byte, len]| vec![byte; len.into()]).collect())
    }
}

fn look() -> String {
    let _network = instance_network::instance_network();
    clocks::monotonic_clock::subscribe_duration(u64::MAX).block();
    format!(
        "env {:?} args {:?} cwd {:?} folders {} stdin {:?} tcp {:?} udp {:?} time {} random {:?}\n",
        cli::environment::get_environment(),
        cli::environment::get_arguments(),
        cli::environment::initial_cwd(),
        filesystem::preopens::get_directories().len(),
        cli::stdin::get_stdin().blocking_read(1).ok(),
        tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).err().map(|it| it.name()),
        udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).err().map(|it| it.name()),
        clocks::wall_clock::now().seconds,
        random::random::get_random_bytes(4),
    )
}

export!(Plain);
