//! An actor that does whatever a test asks of it.

use jadeflow_actors::{Accepted, Actor, ActorRef, Context, Handler, Message, Reply};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Default)]
pub struct Probe {
    notes: Vec<u32>,
    held: Vec<Reply<Hold>>,
}

#[derive(Serialize, Deserialize)]
pub struct Tree(Option<Box<Tree>>);

/// Defines each message, what it returns, and how the probe handles it.
macro_rules! messages {
    ($($name:ident($($field:ident: $type:ty),*) -> $reply:ty = $handle:expr;)*) => {$(
        #[derive(Serialize, Deserialize)]
        pub struct $name($(pub $type),*);

        impl Message for $name {
            const NAME: &'static str = stringify!($name);
            type Reply = $reply;
        }

        impl Handler<$name> for Probe {
            fn handle(&mut self, message: $name, reply: Reply<$name>, context: &mut Context<Self>) {
                let $name($($field),*) = message;
                let handle: fn(&mut Self, Reply<$name>, &mut Context<Self>, $($type),*) = $handle;
                handle(self, reply, context, $($field),*);
            }
        }
    )*};
}

messages! {
    Echo(text: String) -> String = |_, reply, _, text| reply.send(text);
    WhoAmI() -> String = |_, reply, _| {
        let sender = reply.sender().to_string();
        reply.send(sender);
    };
    Note(number: u32) -> () = |probe, _, _, number| probe.notes.push(number);
    Notes() -> Vec<u32> = |probe, reply, _| reply.send(probe.notes.clone());
    Hold() -> () = |probe, reply, _| probe.held.push(reply);
    CountHeld() -> usize = |probe, reply, _| reply.send(probe.held.len());
    CountAbandoned() -> usize = |probe, reply, _| {
        reply.send(probe.held.iter().filter(|held| held.is_abandoned()).count());
    };
    HoldAt(other: ActorRef<Probe>) -> () = |_, reply, context, other| {
        context.spawn(reply.send_when(async move { other.ask(Hold()).await.unwrap() }));
    };
    ReleaseFromThread() -> () = |probe, _, _| {
        let held = std::mem::take(&mut probe.held);
        std::thread::spawn(|| held.into_iter().for_each(|reply| reply.send(())));
    };
    Release() -> () = |probe, _, _| probe.held.drain(..).for_each(|reply| reply.send(()));
    Quit() -> () = |_, _, context| context.stop();
    PanicInTask() -> () = |_, _, context| context.spawn(async { panic!("as asked") });
    Nest(tree: Tree) -> () = |_, reply, _, _| reply.send(());
    Panic() -> () = |_, _reply, _| panic!("as asked");
    Resize(bytes: ByteBuf, length: usize) -> ByteBuf = |_, reply, _, bytes, length| {
        reply.send(vec![bytes[0]; length].into());
    };
    Introduce() -> ActorRef<Probe> = |_, reply, context| reply.send(context.myself());
    CallBack(other: ActorRef<Probe>) -> String = |_, reply, context, other| {
        let ask = async move { other.ask(WhoAmI()).await.unwrap() };
        context.then(ask, |_, answer, _| reply.send(answer));
    };
    Unlisted() -> () = |_, reply, _| reply.send(());
}

impl Actor for Probe {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Echo>().add::<WhoAmI>().add::<Note>().add::<Notes>().add::<Panic>();
        accepted.add::<Hold>().add::<CountHeld>().add::<ReleaseFromThread>();
        accepted.add::<CountAbandoned>().add::<HoldAt>().add::<Quit>().add::<Nest>();
        accepted.add::<Resize>().add::<Introduce>().add::<CallBack>();
    }
}

/// Starts an ask that the probe holds unanswered, and returns once the probe has it.
pub async fn held_ask(
    probe: &ActorRef<Probe>,
) -> tokio::task::JoinHandle<Result<(), jadeflow_actors::SendError>> {
    let asker = probe.clone();
    let ask = tokio::spawn(async move { asker.ask(Hold()).await });
    super::eventually(async || probe.ask(CountHeld()).await == Ok(1)).await;
    ask
}

/// A message of `length` bytes whose reply has `reply_length`.
pub fn large(length: usize, reply_length: usize) -> Resize {
    Resize(vec![7; length].into(), reply_length)
}
