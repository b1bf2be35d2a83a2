//! One tool call on the machine.

use std::rc::Rc;

use everturn::prelude::*;
use everturn::{CallResult, MaskedStream, clip};

use crate::Link;
use crate::protocol::{Attachment, INTERRUPTED, News, Order, ToMachine, Work};

/// `None` says that a machine has said hello. A signal that is dropped because another is still kept is not
/// lost, since each leads to the question being asked again.
pub const NEWS: Signal<Option<News>> = Signal::new("attached.news");
/// Of a running job's output, for the model to read if the job is interrupted.
const KEPT_OUTPUT: usize = 8 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Job {
    order: Order,
    /// The stored intent: this process may have begun it.
    given_to: Option<String>,
    seen: u64,
    output: String,
    masking: MaskedStream,
}

impl Job {
    pub fn new(directory: &str, work: Work, is_approved: bool) -> Self {
        let order = Order { directory: directory.to_owned(), work, is_approved };
        Self { order, given_to: None, seen: 0, output: String::new(), masking: MaskedStream::default() }
    }

    fn forget(&self, cx: &Cx) -> Result<()> {
        if let Some(process) = &self.given_to {
            cx.resource::<Rc<dyn Link>>()?.send(process, &ToMachine::Forget { job: cx.task_id() });
        }
        Ok(())
    }

    fn interrupted(&self) -> CallResult {
        CallResult::error(match self.output.as_str() {
            "" => INTERRUPTED.to_owned(),
            output => format!("{INTERRUPTED}\nIts output until then:\n{output}"),
        })
    }
}

impl Task for Job {
    const NAME: &str = "attached.job";
    type Output = CallResult;

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        match cx.signal(&NEWS)?.flatten() {
            Some(News::Done(result)) => return self.forget(&cx).map(|()| Next::done(result)),
            Some(News::Output { text, seen }) if seen > self.seen => {
                let text = self.masking.push(cx.secrets(), &text);
                cx.progress(&text);
                (self.seen, self.output) = (seen, clip(&(self.output + &text), KEPT_OUTPUT).into_owned());
            }
            _ => {}
        }
        let link = cx.resource::<Rc<dyn Link>>()?;
        let Some(machine) = attachment(&cx).await?.machine else {
            return Ok(Next::done(CallResult::error("No machine is attached to this conversation.")));
        };
        let is_replay_safe = matches!(&self.order.work, Work::File(call) if call.only_reads());
        let is_given = self.given_to.as_ref().map(|process| *process == machine.process);
        match is_given {
            Some(false) if !is_replay_safe => return Ok(Next::done(self.interrupted())),
            _ if !link.is_open(&machine.process) => {
                cx.progress(&format!("[Waiting for {} to attach again.]\n", machine.host));
            }
            Some(true) => {
                let ask = ToMachine::Ask { job: cx.task_id(), order: self.order.clone(), seen: self.seen };
                link.send(&machine.process, &ask);
            }
            _ => return Ok(Next::to(Self { given_to: Some(machine.process), ..self })),
        }
        Ok(Next::wait(&NEWS, self))
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        self.forget(&cx)
    }
}

/// The root's, which sub-agents share.
pub async fn attachment(cx: &Cx) -> Result<Attachment> {
    cx.commit(|tx| tx.within(ConversationId::ROOT, |tx| tx.document())).await
}
