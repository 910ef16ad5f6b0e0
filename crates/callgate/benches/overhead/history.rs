//! Whole commands and console pages over a million records, beside the same over a hundredth of that.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::http::Listening;
use crate::program::{callgate, memory_mib};
use crate::samples::in_turns;
use crate::table::{heading, row};
use crate::week::{self, POLICY, Week};

const TURNS: usize = 11;
const QUERIES: [(&str, &str); 8] = [
    ("why, of an early call", "why FINISHED"),
    ("why, of one that has no result", "why UNFINISHED"),
    ("trace", "trace CORRELATION"),
    ("log, the last 50", "log -n 50"),
    ("log, of the first session", "log -n 50 --session session-0"),
    ("log, the last 50 denials", "log -n 50 --outcome denied"),
    ("log, the last 50 asks", "log -n 50 --outcome approval_required"),
    ("log, a word that one early call holds", "log -n 50 haystack"),
];
const PAGES: [&str; 14] = [
    "inbox",
    "timeline",
    "timeline?words=haystack",
    "timeline?outcome=approval_required",
    "decision?id=UNFINISHED",
    "sessions",
    "session?id=session-0",
    "overview",
    "overview?since=30d",
    "grants",
    "pins",
    "ledger",
    "policy",
    "edit",
];

struct Finished {
    seconds: f64,
    peak_mib: f64,
}

struct Browser {
    agent: ureq::Agent,
    folder: String,
    cookie: String,
    _console: Listening,
}

pub fn report(many: &Week) -> io::Result<()> {
    let few = &Week::new(week::RECORDS / 100)?;
    let titles = [few, many].map(|week| format!("{} rec.", week.records));
    heading("history", &titles[0], &titles[1]);
    for week in [few, many] {
        run(week, "audit checkpoint", "checkpoint")?;
        run(week, "audit export", "export")?;
        let stricter = "[[rule]]\ndecision = 'ask'\nwrite = 'src/part_1/**'";
        fs::write(week.home.path().join("project/stricter.toml"), [POLICY, stricter].concat())?;
    }
    for (label, line) in [
        ("verify the store", "audit verify"),
        ("verify an export", "audit verify --file export --checkpoint checkpoint"),
        ("replay, same policy", "policy replay --fail-on any"),
        ("replay, one more rule", "policy replay --policy stricter.toml"),
        ("learn", "policy learn"),
        ("report", "report"),
    ] {
        let (small, large) = (run(few, line, "out")?, run(many, line, "out")?);
        row(label, small.seconds, large.seconds, "s");
        let rates = [(few, &small), (many, &large)];
        let [slow, fast] = rates.map(|(week, run)| week.records as f64 / run.seconds / 1e3);
        row("  thousand records a second", slow, fast, "");
        row("  peak memory", small.peak_mib, large.peak_mib, "MiB");
    }
    for (label, line) in QUERIES {
        compare(label, [few, many], |week| query(week, line))?;
    }
    let browsers = [(few, Browser::open(few)?), (many, Browser::open(many)?)];
    for page in PAGES {
        let label = format!("page {}", page.replace("=UNFINISHED", ""));
        compare(&label, browsers.each_ref(), |(week, browser)| browser.get(&fill(week, page)))?;
    }
    Ok(())
}

fn compare<T>(label: &str, pair: [&T; 2], act: impl Fn(&T) -> io::Result<()>) -> io::Result<()> {
    let timed = |one: &mut &T| {
        let started = Instant::now();
        act(one).map(|()| started.elapsed())
    };
    let [few, many] = in_turns(pair, TURNS, 1, timed)?.map(|mut samples| samples.millis(50));
    row(label, few, many, "ms");
    Ok(())
}

fn fill(week: &Week, text: &str) -> String {
    text.replace("UNFINISHED", &week.unfinished)
        .replace("FINISHED", &week.finished)
        .replace("CORRELATION", &week.correlation)
}

fn query(week: &Week, line: &str) -> io::Result<()> {
    let output = callgate(week.home.path()).args(fill(week, line).split(' ')).output()?;
    let has_answer = output.status.success() && !output.stdout.is_empty();
    has_answer.then_some(()).ok_or_else(|| io::Error::other(format!("`{line}` found nothing")))
}

/// Its output goes to a file of the project.
fn run(week: &Week, line: &str, output: &str) -> io::Result<Finished> {
    let output = File::create(week.home.path().join("project").join(output))?;
    let (started, mut peak_mib) = (Instant::now(), 0.0_f64);
    let mut process = callgate(week.home.path()).args(line.split(' ')).stdout(output).spawn()?;
    loop {
        peak_mib = peak_mib.max(memory_mib(&process, "VmHWM:"));
        match process.try_wait()? {
            None => thread::sleep(Duration::from_millis(2).max(started.elapsed() / 200)),
            Some(status) if status.success() => {
                return Ok(Finished { seconds: started.elapsed().as_secs_f64(), peak_mib });
            }
            Some(status) => return Err(io::Error::other(format!("`{line}` ended with {status}"))),
        }
    }
}

impl Browser {
    fn open(week: &Week) -> io::Result<Self> {
        let mut command = callgate(week.home.path());
        command.args(["console", "--no-browser", "--json", "--by", "bench"]).stdout(Stdio::piped());
        let mut console = Listening { process: command.spawn()?, address: String::new() };
        let line = console.process.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        let printed: Value = serde_json::from_str(&line.transpose()?.unwrap_or_default())?;
        let link = printed.get("open").and_then(Value::as_str).unwrap_or_default();
        let (form, code) = link.split_once('#').unwrap_or_default();
        let site = form.trim_end_matches("/console/sign-in");
        let agent: ureq::Agent =
            ureq::Agent::config_builder().max_redirects(0).proxy(None).build().into();
        let answer = agent.post(form).header("origin", site).send_form([("credential", code)]);
        let answer = answer.map_err(io::Error::other)?;
        let header =
            |name| answer.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        Ok(Self {
            folder: format!("{site}{}", header("location").trim_end_matches("inbox")),
            cookie: header("set-cookie").split(';').next().unwrap_or_default().to_owned(),
            agent,
            _console: console,
        })
    }

    fn get(&self, page: &str) -> io::Result<()> {
        let request =
            self.agent.get(format!("{}{page}", self.folder)).header("cookie", &self.cookie);
        let mut answer = request.call().map_err(|it| io::Error::other(format!("{page}: {it}")))?;
        match answer.status().as_u16() {
            200 => answer.body_mut().read_to_vec().map(drop).map_err(io::Error::other),
            status => Err(io::Error::other(format!("{page} answered {status}"))),
        }
    }
}
