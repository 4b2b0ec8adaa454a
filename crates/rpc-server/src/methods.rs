//! The methods. Each passes its call to the engine, or to the tool.

use std::sync::{Arc, Mutex, PoisonError};

use jsonrpsee::core::{RegisterMethodError, SubscriptionResult};
use jsonrpsee::types::Params;
use jsonrpsee::{Methods, PendingSubscriptionSink, RpcModule};
use muster_core::Refusal;
use muster_core::admit::Caller;
use muster_core::control::{Control, Destination};
use muster_core::journal::FORMAT_VERSION;
use muster_core::view::Document;
use muster_runner::{Attachment, Engine, Error, Window, blocking, parse_plan};
use muster_tool::{Change, Conversation, Delivery, Parent};
use serde_json::Value;
use tokio::sync::watch;

use crate::conversation::{Abort, Aborts, Begin, Finish, Restore, TakenNews};
use crate::params::{
    Append, Apply, Diff, InFolder, Initialize, Initialized, Nothing, OfTranscript, Reply, Resume, RunEvent, Start,
    Steer, Subscribe, Unsubscribe, WithPlan, WithRun, WithStep,
};
use crate::table::{Module, OpenRpc, Table, parse, rpc_error};
use crate::tool;

const PROTOCOL_VERSION: u32 = 1;

/// The state that one client's calls share.
pub struct Connection {
    engine: Engine,
    caller: Mutex<Caller>,
    conversation: Conversation,
    aborts: Aborts,
    /// True once the client has left, and the engine's own runs have ended.
    closed: watch::Receiver<bool>,
}

fn table(table: &mut impl Table<Connection>) {
    table.method("initialize", "Gives the context that later plans inherit. It may be repeated.", initialize);
    table.method(
        "host.warm",
        "Starts the pool, for a plan that is about to come.",
        |connection, InFolder { cwd }| async move {
            connection.engine.warm(&connection.caller_in(cwd)).map(|()| Nothing {})
        },
    );
    table.method("agent.list", "Lists the agents in reach of a folder.", |connection, InFolder { cwd }| async move {
        blocking(move || connection.engine.agents(&connection.caller_in(cwd))).await
    });
    table.method("plan.check", "Shows what a plan would run.", |connection, WithPlan { plan }| async move {
        connection.engine.check(parse_plan(plan.get())?, &connection.caller_in(None)).await
    });
    table.method("run.start", "Starts a plan, and returns at once.", start);
    table.method("run.get", "Returns the run document.", |connection, WithRun { run_id }| async move {
        connection.engine.find(&run_id).await?.document().await
    });
    table.method(
        "run.wait",
        "Returns the run document once the run has ended.",
        |connection, WithRun { run_id }| async move {
            connection.unless_closed(connection.engine.find(&run_id).await?.wait()).await.ok_or_else(exiting)?
        },
    );
    table.method(
        "run.stop",
        "Stops a step, or a whole run, which it then waits for.",
        |connection, WithStep { run_id, step }| control(connection, run_id, Control::Stop { step }),
    );
    table.method(
        "run.pause",
        "Pauses a step, or a whole run, which it then waits for.",
        |connection, WithStep { run_id, step }| control(connection, run_id, Control::Pause { step }),
    );
    table.method(
        "run.steer",
        "Queues a message for a step, or for all that are running.",
        |connection, Steer { run_id, step, text, mode }| {
            control(connection, run_id, Control::Steer { step, text, mode })
        },
    );
    table.method("run.reply", "Answers a child's question.", |connection, Reply { run_id, step, text }| {
        control(connection, run_id, Control::Reply { step, text })
    });
    table.method("run.append", "Adds nodes to a running chain.", |connection, Append { run_id, plan }| async move {
        connection.engine.append(&connection.engine.find(&run_id).await?, parse_plan(plan.get())?).await
    });
    table.method("run.resume", "Continues a run under the same ID, and returns at once.", resume);
    table.method(
        "worktree.diff",
        "Returns the patches of a run's worktrees.",
        |connection, Diff { run_id, step, stat }| async move {
            let run = connection.engine.find(&run_id).await?;
            if stat == Some(true) { run.diff_stat(step.as_deref()).await } else { run.diff(step.as_deref()).await }
        },
    );
    table.method(
        "worktree.apply",
        "Applies them to the checkout.",
        |connection, Apply { run_id, step, only, branch, commit, three_way }| async move {
            let to = Destination::of(branch, commit == Some(true), three_way == Some(true))?;
            connection.engine.find(&run_id).await?.apply_to(step.as_deref(), only, to).await
        },
    );
    table.method("worktree.discard", "Deletes them.", |connection, WithStep { run_id, step }| async move {
        connection.engine.find(&run_id).await?.discard(step.as_deref()).await
    });
    table.method("run.list", "Lists the stored runs, the newest first.", |connection, Nothing {}| async move {
        blocking(move || connection.engine.list()).await
    });
    table.method(
        "run.rows",
        "Returns runs and their steps as an inspector shows them.",
        |connection, scope| async move { connection.engine.overview(scope).await },
    );
    table.method(
        "run.transcript",
        "Returns a part of a step's transcript, as typed entries.",
        |connection, OfTranscript { run_id, step, after, last }| async move {
            let window = Window { after: after.unwrap_or_default(), last };
            connection.engine.transcript(&run_id, step.as_deref(), window).await
        },
    );
    table.method("host.doctor", "Checks the machine, as `muster doctor` does.", |connection, Nothing {}| async move {
        connection.engine.diagnose(&connection.caller_in(None)).await
    });
    table.method(
        "tool.menu",
        "Lists the agents for a model, in a bounded text.",
        |connection, Nothing {}| async move {
            blocking(move || tool::menu(&connection.engine, &connection.caller_in(None))).await
        },
    );
    table.method("tool.call", "Carries out a model's call of the `subagent` tool.", |connection, call| async move {
        tool::call(&connection.engine, &connection.caller_in(None), call).await
    });
    table.method("tool.report", "Puts a run into words for a model.", |connection, run| async move {
        tool::report(&connection.engine, run).await
    });
    conversation_methods(table);
    table.method("rpc.discover", "Returns this document.", |_, Nothing {}| async { Ok(openrpc()) });
}

/// The tool for a parent that leaves waiting, telling and billing to the server. A connection has one conversation.
fn conversation_methods(table: &mut impl Table<Connection>) {
    table.method(
        "conversation.restore",
        "Takes up stored accounts, and follows the open ones.",
        |connection, Restore { accounts, client }| async move {
            client.into_iter().for_each(|client| connection.conversation.identify(client));
            connection.conversation.restore(accounts).await;
            Ok(Nothing {})
        },
    );
    table.method(
        "conversation.begin",
        "Carries out a call of the `subagent` tool, up to any waiting.",
        |connection, Begin { arguments, updates }| async move {
            Ok(connection.conversation.begin(&connection.caller_in(None), arguments.get(), updates).await)
        },
    );
    table.method("conversation.finish", "Waits as a call asked, and returns the model's answer.", finish);
    table.method(
        "conversation.abort",
        "Says that the user has interrupted a call.",
        |connection, Abort { call_id }| {
            connection.aborts.abort(call_id);
            async { Ok(Nothing {}) }
        },
    );
    table.method(
        "conversation.background",
        "Sends the runs that calls wait for to the background, and has those calls return.",
        |connection, Nothing {}| async move { Ok(connection.conversation.send_to_background().await) },
    );
    table.method(
        "conversation.takeNews",
        "Returns a message to wake the parent with. It then counts as told.",
        |connection, Nothing {}| async move { Ok(TakenNews { news: connection.conversation.take_news().await }) },
    );
    table.method(
        "conversation.close",
        "Stops the foreground runs, and bills all that is spent.",
        |connection, Nothing {}| async move { Ok(connection.conversation.close().await) },
    );
}

/// The OpenRPC document of the server.
pub fn openrpc() -> Value {
    let mut document = OpenRpc::new();
    table(&mut document);
    let summary = "Sends a run's events as `run.event` notifications, each a RunEvent: history first, with no gaps.";
    document.describe::<Subscribe, u64>("run.subscribe", summary);
    document.describe::<Unsubscribe, bool>("run.unsubscribe", "Ends a subscription.");
    document.mention::<RunEvent>();
    let summary = "Sends `conversation.change` notifications, each a Change.";
    document.describe::<Nothing, u64>("conversation.subscribe", summary);
    document.describe::<Unsubscribe, bool>("conversation.unsubscribe", "Ends a subscription.");
    document.mention::<Change>();
    document.finish()
}

pub fn methods(engine: Engine, closed: watch::Receiver<bool>) -> Result<Methods, RegisterMethodError> {
    let conversation = Conversation::new(engine.clone(), Parent::default());
    let connection = Connection { engine, caller: Mutex::default(), conversation, aborts: Aborts::default(), closed };
    let mut registry = Module { module: RpcModule::new(connection), outcome: Ok(()) };
    table(&mut registry);
    let Module { mut module, outcome } = registry;
    module.register_subscription(
        "run.subscribe",
        "run.event",
        "run.unsubscribe",
        |params, pending, connection, _| subscribe(params, pending, connection),
    )?;
    module.register_subscription(
        "conversation.subscribe",
        "conversation.change",
        "conversation.unsubscribe",
        |_, pending, connection, _| send_changes(pending, connection),
    )?;
    outcome.map(|()| module.into())
}

impl Connection {
    /// `None` if the server closes first: a wait for another process's run must not hold up the exit.
    async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut closed = self.closed.clone();
        tokio::select! {
            biased;
            done = tokio::task::unconstrained(work) => Some(done),
            _ = closed.wait_for(|closed| *closed) => None,
        }
    }

    fn caller_in(&self, cwd: Option<std::path::PathBuf>) -> Caller {
        let mut caller = self.caller.lock().unwrap_or_else(PoisonError::into_inner).clone();
        caller.cwd = cwd.or(caller.cwd);
        caller
    }
}

async fn initialize(connection: Arc<Connection>, params: Initialize) -> Result<Initialized, Error> {
    if let Some(command) = params.pi_command {
        connection.engine.prefer_pi(command.into_iter().map(Into::into).collect());
    }
    let mut caller = connection.caller.lock().unwrap_or_else(PoisonError::into_inner);
    *caller = params.caller.after(&caller);
    let providers = params.providers.unwrap_or_default();
    caller.provider_names = providers.names();
    connection.engine.set_providers(providers);
    Ok(Initialized {
        protocol_version: PROTOCOL_VERSION,
        format_version: FORMAT_VERSION,
        version: env!("CARGO_PKG_VERSION"),
    })
}

fn exiting() -> Error {
    Error::Failed(Refusal::new(
        "runId",
        "the server is exiting, and the run goes on",
        "ask another, or use `muster wait`",
    ))
}

fn attachment(detach: bool) -> Attachment {
    if detach { Attachment::Detached } else { Attachment::Attached }
}

async fn start(connection: Arc<Connection>, params: Start) -> Result<Document, Error> {
    let workflow = connection.engine.admit(parse_plan(params.plan.get())?, &connection.caller_in(None)).await?;
    connection.engine.start(workflow, attachment(params.detach)).await?.document().await
}

async fn resume(connection: Arc<Connection>, params: Resume) -> Result<Document, Error> {
    let mut resume = muster_core::control::Resume::default();
    resume.unattended = connection.caller_in(None).unattended;
    resume.step = params.step;
    resume.message = params.message;
    resume.usage_budget = params.usage_budget;
    resume.max_items = params.max_items;
    resume.max_children = params.max_children;
    resume.script = params.script;
    resume.script_path = params.script_path;
    connection.engine.resume(&params.run_id, resume, attachment(params.detach)).await?.document().await
}

async fn control(connection: Arc<Connection>, run_id: String, order: Control) -> Result<Document, Error> {
    connection.engine.find(&run_id).await?.control_and_wait(order).await
}

async fn finish(connection: Arc<Connection>, Finish { call_id, pending }: Finish) -> Result<Delivery, Error> {
    let answer = connection.conversation.finish(&pending, connection.aborts.aborted(call_id));
    connection.unless_closed(answer).await.ok_or_else(exiting)
}

async fn send_changes(pending: PendingSubscriptionSink, connection: Arc<Connection>) -> SubscriptionResult {
    let sink = pending.accept().await?;
    let mut changes = connection.conversation.changes();
    loop {
        let change = tokio::select! {
            change = connection.unless_closed(changes.next()) => change,
            () = sink.closed() => None,
        };
        let Some(change) = change else { return Ok(()) };
        if sink.send(serde_json::value::to_raw_value(&change)?).await.is_err() {
            return Ok(());
        }
    }
}

async fn subscribe(
    params: Params<'static>,
    pending: PendingSubscriptionSink,
    connection: Arc<Connection>,
) -> SubscriptionResult {
    let open = async {
        let Subscribe { run_id, after_seq } = parse(&params)?;
        connection.engine.find(&run_id).await?.subscribe(after_seq.unwrap_or_default()).await
    };
    let mut feed = match open.await {
        Ok(feed) => feed,
        Err(error) => {
            pending.reject(rpc_error(error)).await;
            return Ok(());
        }
    };
    let sink = pending.accept().await?;
    loop {
        let update = tokio::select! {
            update = connection.unless_closed(feed.next()) => update.transpose()?.flatten(),
            () = sink.closed() => None,
        };
        let Some(update) = update else { return Ok(()) };
        if sink.send(serde_json::value::to_raw_value(&update)?).await.is_err() {
            return Ok(());
        }
    }
}
