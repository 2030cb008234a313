//! One case, handed to a compressor as the host would hand it.

use std::borrow::Cow;
use std::fmt::Display;

use h5zwasm::probe::{self, Configured, Planned, Probe, Trait, Value};
use h5zwasm::{Error, ErrorKind, Layout};

use super::cases::Case;
use super::values::to_f64;

/// Why a case did not pass.
pub enum Stop {
    /// The compressor or the host turns it down, as either may.
    Declined(String),
    Fault(Fault),
}

pub struct Fault {
    pub message: String,
    /// Whether it took a whole deadline to show, so that it should not be tried again.
    pub slow: bool,
    /// The damaged stream that caused it.
    pub stream: Option<Vec<u8>>,
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub fn fault<T>(message: impl Display) -> Outcome<T> {
    Err(Stop::Fault(Fault { message: message.to_string(), slow: false, stream: None }))
}

fn failure(step: &str, error: &Error) -> Stop {
    let slow = error.kind() == ErrorKind::Timeout;
    Stop::Fault(Fault { message: format!("{step} fails: {error}"), slow, stream: None })
}

/// A case that the compressor has accepted.
pub struct Trial<'a> {
    pub configured: Configured,
    /// The layout as the compressor is shown it.
    pub view: Layout,
    pub planned: Planned,
    /// The data as the compressor gets it.
    pub data: Cow<'a, [u8]>,
    /// The error bound that it promises.
    pub abs: Option<f64>,
}

impl<'a> Trial<'a> {
    pub fn plan(probe: &Probe, case: &'a Case) -> Outcome<Self> {
        let declined = |error: Error| Stop::Declined(error.to_string());
        let mut configured = probe.bind(&case.setting).map_err(declined)?;
        // Later hosts will pass keys that a compressor can't know yet.
        configured.options.push(("host:to-be-ignored".into(), Value::Flag(true)));
        let view = probe.info().view(case.layout.clone());
        let planned = probe.plan(&configured, &view).map_err(|error| match error.kind() {
            ErrorKind::Invalid => declined(error),
            _ => failure("plan", &error),
        })?;
        probe::check_answer(&planned, &view).map_err(declined)?;

        let mut trial =
            Self { configured, view, planned, data: Cow::Borrowed(&case.data), abs: None };
        let element = trial.view.element();
        if trial.is_lossy() && !element.is_number() {
            return Err(Stop::Declined("it is lossy, and doesn't list the type".into()));
        }
        if trial.planned.has(Trait::ErrorBounded) {
            trial.abs =
                Some(match trial.configured.options.iter().find(|option| option.0 == "abs") {
                    Some((_, Value::Real(abs))) if *abs > 0.0 => *abs,
                    _ => {
                        return Err(Stop::Declined(
                            "it is error-bounded, and needs a real option `abs` that is positive"
                                .into(),
                        ));
                    }
                });
        }
        if trial.abs.is_some() && !trial.planned.has(Trait::SelfGuarding) {
            // The host hides these from it.
            let values = trial.data.to_mut().chunks_exact_mut(element.size());
            values
                .filter(|it| !to_f64(element, it).is_some_and(f64::is_finite))
                .for_each(|it| it.fill(0));
        }
        Ok(trial)
    }

    pub fn is_lossy(&self) -> bool {
        self.planned.has(Trait::Lossy) || self.planned.has(Trait::ErrorBounded)
    }

    pub fn encode(&self, probe: &Probe) -> Outcome<Vec<u8>> {
        self.encode_other(probe, &self.data)
    }

    /// Encodes other values of the same layout.
    pub fn encode_other(&self, probe: &Probe, data: &[u8]) -> Outcome<Vec<u8>> {
        probe.encode(&self.configured, &self.planned, &self.view, data).map_err(|error| match error
            .kind()
        {
            ErrorKind::Invalid => {
                Stop::Declined(format!("{error} (in encode, so it is stored raw)"))
            }
            _ => failure("encode", &error),
        })
    }

    pub fn decode(&self, probe: &Probe, stream: &[u8]) -> Outcome<Vec<u8>> {
        probe
            .decode(&self.configured, &self.view, self.planned.format, stream)
            .map_err(|error| failure("decode", &error))
    }

    /// The stream and the decoded block.
    pub fn run(&self, probe: &Probe) -> Outcome<(Vec<u8>, Vec<u8>)> {
        let stream = self.encode(probe)?;
        self.decode(probe, &stream).map(|back| (stream, back))
    }
}
