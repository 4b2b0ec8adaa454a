//! pi children. A child's host is the shared [`pool`] or a [`process`] of its own. Both speak pi's RPC mode, so one
//! [`agent`] serves either.

mod agent;
mod installation;
mod locator;
mod pool;
mod process;
mod scripts;
mod startups;

use std::sync::Arc;

use muster_core::child::{ChildEvent, Exit, Launch};
use muster_core::plan::Host;

use self::installation::Installation;
pub(crate) use self::installation::InstallationError;
pub(super) use self::locator::Locator;
pub(super) use self::pool::{Pool, warm as warm_pool};
pub(super) use self::startups::Startups;
use super::channel::Channel;
use super::{Shared, unstartable};

/// What pi prints when another pi holds one of its config files. It then goes on with defaults.
const LOCK_WARNING: &str = "Lock file is already being held";

/// Runs the child until it is closed or ends, and its processes are dead.
pub(super) async fn run(shared: &Arc<Shared>, launch: &Launch, run: &mut Channel) -> Exit {
    match run.unless_closed(shared.pi.last_known(&shared.config)).await {
        Err(closed) => return closed.into(),
        Ok(Err(error)) => return unstartable(error),
        Ok(Ok(pi)) => {
            if let Some(warning) = pi.warning() {
                run.emit(ChildEvent::RunWarning(warning.into())).await;
            }
        }
    }
    if launch.host == Host::Pooled {
        pool::run(shared, launch, run).await
    } else {
        process::run(shared, launch, run).await
    }
}
