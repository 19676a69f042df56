//! The async runtime, and how work that blocks is kept from holding up the deadline.

use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::task::JoinSet;

use crate::error::{Error, Result, ResultExt};

/// Runs `work` to its end on a runtime of its own, and leaves behind any call that is still stuck.
///
/// The runtime's threads descend from the calling one, so they share a root directory that it has entered.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .with_context(|| "cannot start the async runtime")?;
    let result = runtime.block_on(work);
    // Neither a name look-up nor a call that hangs in the kernel can be cancelled.
    runtime.shutdown_background();
    Ok(result)
}

/// As [`block_on`], on the calling thread alone. It is for a service that mostly waits, and must stay small.
pub fn block_on_one_thread<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime =
        Builder::new_current_thread().enable_all().build().with_context(|| "cannot start the async runtime")?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}

/// Runs work that blocks, such as a sync or an inflate, without holding up other steps.
///
/// It is for the steps of a plan, which the engine watches from another task and abandons if it must. Elsewhere it
/// would keep the deadline and signals from being seen: use [`abandonable`] there.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    // A runtime of one thread has no other to hand its tasks to.
    if Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread) {
        return work();
    }
    tokio::task::block_in_place(work)
}

/// Does blocking `work` for each item in a thread of its own, a few at a time. The results are in the items' order.
pub fn side_by_side<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
    const THREADS: usize = 8;
    let mut results = Vec::new();
    for batch in items.chunks(THREADS) {
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for item in batch {
                let thread = std::thread::Builder::new().spawn_scoped(scope, || work(item));
                threads.push(thread.with_context(|| "cannot start a thread")?);
            }
            for thread in threads {
                results.push(thread.join().map_err(|_| Error::new("a thread failed unexpectedly"))??);
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(results)
}

/// Runs a call that may hang, such as `umount` or `statvfs`, on another thread, so that the wait can be given up.
///
/// The call itself goes on until it returns or the process exits.
pub async fn abandonable<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.with_context(|| "a background call failed unexpectedly")?
}

/// Runs work that calls [`blocking`] outside a plan, in a task of its own, so that the wait can be given up.
pub async fn in_own_task<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    // The task is cancelled when the set is dropped.
    let mut task = JoinSet::new();
    task.spawn(work);
    match task.join_next().await {
        Some(ended) => ended.with_context(|| "a background task failed unexpectedly")?,
        None => Err(Error::new("a background task ended without a result")),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn work_side_by_side_keeps_its_order_and_fails_if_any_of_it_does() {
        let items: Vec<u32> = (0..20).collect();
        assert_eq!(side_by_side(&items, |item| Ok(*item)).unwrap(), items);
        let failed = side_by_side(&items, |item| if *item == 13 { Err(Error::new("unlucky")) } else { Ok(()) });
        assert_eq!(failed.unwrap_err().cause, "unlucky");
    }

    #[test]
    fn a_call_that_hangs_holds_up_neither_the_caller_nor_the_end_of_the_runtime() {
        let (_release, released) = mpsc::channel::<()>();
        let (begin, begun) = tokio::sync::oneshot::channel();
        let hang = move || {
            begin.send(()).unwrap();
            Ok(released.recv())
        };
        let gave_up = block_on(async {
            tokio::select! { _ = abandonable(hang) => false, _ = begun => true }
        });
        assert!(gave_up.unwrap());
    }
}
