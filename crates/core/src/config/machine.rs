//! Other machines that a child can run on.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Fields, Names, Place, Read, object};

/// What plans call the supervisor's own machine.
pub(crate) const LOCAL: &str = "local";
/// Low, because a machine that has no scheduler takes every step that it is sent.
const SSH_SLOTS: u64 = 8;
const SLURM_SLOTS: u64 = 128;
const MAX_SLOTS: u64 = 10_000;
const LOST_AFTER_MS: u64 = 30_000;
const LEAST_LOST_AFTER_MS: u64 = 1000;

/// An entry under `subagents.machines` in the user's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Machine {
    /// What plans call it.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// More arguments for `ssh` or `srun`.
    pub args: Vec<String>,
    /// The path of muster there.
    pub muster: Option<String>,
    /// Whether it sees this machine's files.
    pub files: Files,
    /// Variables to set there.
    pub env: BTreeMap<String, String>,
    /// The variables whose values here are set there. The values are not recorded.
    pub forward_env: Vec<String>,
    /// How many steps may be on it, or in its queue, at once.
    pub slots: u64,
    /// How long either end of a connection may be silent.
    pub lost_after_ms: u64,
}

/// How a machine is reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transport {
    /// With OpenSSH.
    Ssh {
        /// The destination, as `ssh` takes it.
        host: String,
    },
    /// As a Slurm job that asks for this.
    Slurm(Resources),
}

/// What each job asks of Slurm, in Slurm's own notation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resources {
    /// `--partition`.
    pub partition: Option<String>,
    /// `--cpus-per-task`.
    pub cpus: Option<NonZeroU64>,
    /// `--mem`.
    pub memory: Option<String>,
    /// `--time`.
    pub time: Option<String>,
}

/// How a machine comes by the project's files and the run's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Files {
    /// It has them, at the same paths.
    Shared,
    /// Each step takes a copy there, and its changes come back.
    Copied,
}

impl Read for Machine {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let mut transport = None;
        let read = object(value, place, |fields| {
            let (ssh, slurm) = (fields.take::<String>("ssh")?, fields.take::<Resources>("slurm")?);
            let is_slurm = slurm.is_some();
            transport = ssh.map(|host| Transport::Ssh { host }).xor(slurm.map(Transport::Slurm));
            let machine = Self {
                name: String::new(),
                transport: Transport::Slurm(Resources::default()),
                args: fields.take("args")?.unwrap_or_default(),
                muster: fields.take("muster")?,
                files: if fields.take("sharedFiles")?.unwrap_or(is_slurm) { Files::Shared } else { Files::Copied },
                env: fields.take("env")?.unwrap_or_default(),
                forward_env: fields.take::<Names>("forwardEnv")?.unwrap_or_default().0,
                slots: within(fields, "slots", 1..=MAX_SLOTS)?.unwrap_or(if is_slurm {
                    SLURM_SLOTS
                } else {
                    SSH_SLOTS
                }),
                lost_after_ms: within(fields, "lostAfterMs", LEAST_LOST_AFTER_MS..=86_400_000)?
                    .unwrap_or(LOST_AFTER_MS),
            };
            Ok(machine)
        })?;
        let hint = r#"give it either `"ssh": "HOST"` or `"slurm": {}`"#;
        let transport = transport.ok_or_else(|| Refusal::new(place, "it must have one way to be reached", hint))?;
        Self { transport, ..read }.checked(place)
    }
}

impl Machine {
    /// Refuses a host, a path or a name that `ssh`, `srun` or `env` would read as an option or as an assignment.
    fn checked(self, place: &Place) -> Result<Self, Refusal> {
        let is_word = |text: &str| !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
        if let Transport::Ssh { host } = &self.transport
            && (!is_word(host) || host.contains(' '))
        {
            return Err(place
                .key("ssh")
                .expected("a host or `user@host`, with any options in `args`,", &host.as_str().into()));
        }
        if let Some(path) = self.muster.as_deref().filter(|path| !is_word(path)) {
            return Err(place.key("muster").expected("the path of muster on that machine", &path.into()));
        }
        let names =
            self.env.keys().map(|name| ("env", name)).chain(self.forward_env.iter().map(|name| ("forwardEnv", name)));
        match { names }.find(|(_, name)| !is_word(name) || name.contains('=')) {
            Some((field, name)) => Err(place.key(field).expected("the name of a variable", &name.as_str().into())),
            None => Ok(self),
        }
    }
}

fn within(
    fields: &mut Fields,
    name: &'static str,
    range: std::ops::RangeInclusive<u64>,
) -> Result<Option<u64>, Refusal> {
    match fields.take::<u64>(name)? {
        Some(number) if !range.contains(&number) => {
            let what = format!("a number from {} to {}", range.start(), range.end());
            Err(fields.place.key(name).expected(&what, &number.into()))
        }
        number => Ok(number),
    }
}

impl Read for Resources {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self {
                partition: fields.take("partition")?,
                cpus: fields.take("cpus")?,
                memory: fields.take("memory")?,
                time: fields.take("time")?,
            })
        })
    }
}
