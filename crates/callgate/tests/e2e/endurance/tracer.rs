//! Kills a child at an exact step. A step is any of its threads entering or leaving a system call.

#![allow(unsafe_code, reason = "rustix has no ptrace, and cannot wait for one thread's tracees")]

use std::process::Child;
use std::ptr::null_mut;
use std::sync::mpsc::sync_channel;
use std::thread::{self, JoinHandle};

use libc::{c_int, c_void, pid_t};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::eventually;

const OPTIONS: c_int =
    libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXIT;

/// Waits until the child is idle, and from then on lets it take at most `most` steps. The thread
/// says how many it took, once the child is killed or about to exit. The caller still reaps it.
pub fn kill_after(child: &Child, most: usize) -> JoinHandle<usize> {
    let (process, (ready, is_ready)) = (Pid::from_child(child), sync_channel(0));
    let id = process.as_raw_nonzero().get();
    eventually(|| idle_threads(id));
    // Whatever a thread traces is set free when it ends.
    let tracer = thread::spawn(move || {
        for thread in eventually(|| idle_threads(id)) {
            let is_seized = ptrace(libc::PTRACE_SEIZE as _, thread, OPTIONS);
            assert!(is_seized || thread != id, "ptrace: {}", std::io::Error::last_os_error());
            ptrace(libc::PTRACE_INTERRUPT as _, thread, 0);
        }
        ready.send(()).unwrap();
        let mut steps = 0;
        while steps < most {
            let (thread, status) = next_stop();
            let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
            if thread == id && (event == libc::PTRACE_EVENT_EXIT || !libc::WIFSTOPPED(status)) {
                return steps;
            }
            let is_step = libc::WIFSTOPPED(status) && signal == libc::SIGTRAP | 0x80;
            steps += usize::from(is_step);
            if steps < most {
                let passed_on = if is_step || event != 0 { 0 } else { signal };
                ptrace(libc::PTRACE_SYSCALL as _, thread, passed_on);
            }
        }
        kill_process(process, Signal::KILL).unwrap();
        steps
    });
    is_ready.recv().unwrap();
    tracer
}

/// None unless all are asleep.
fn idle_threads(process: pid_t) -> Option<Vec<pid_t>> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let asleep = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        status.contains("State:\tS").then(|| thread.file_name().to_str()?.parse().ok())?
    };
    threads.map(asleep).collect()
}

/// False if it failed, as it does for a thread that has ended meanwhile.
fn ptrace(request: u32, thread: pid_t, data: c_int) -> bool {
    // SAFETY: the requests used here take `data` as a number, and touch no memory of ours.
    unsafe { libc::ptrace(request as _, thread, null_mut::<c_void>(), data as usize) == 0 }
}

/// Other tests' children belong to other threads, and are left alone.
fn next_stop() -> (pid_t, c_int) {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the one integer that is written.
    let thread = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    assert!(thread > 0, "waitpid: {}", std::io::Error::last_os_error());
    (thread, status)
}
