//! Builds a call's steps from its declarations and its shell commands.

use callgate_json::{Json, Kind};
use callgate_shell::{Location, MAX_STEPS, Setting, locate, normalise};

use super::{
    Access, Class, Declaration, Effect, Facts, Knowledge, Reach, Role, Spelling, Step, patch,
    spellings, sql,
};
use crate::{BUILT_IN, Call, Machine};

/// Each command has its own budget, so their number is bounded too.
const MAX_COMMANDS: usize = 256;

pub(super) struct Gatherer<'a> {
    pub call: &'a Call<'a>,
    pub machine: &'a Machine<'a>,
    pub facts: Facts,
    commands_read: usize,
}

impl<'a> Gatherer<'a> {
    pub fn new(call: &'a Call<'a>, machine: &'a Machine<'a>) -> Self {
        Self { call, machine, facts: Facts::default(), commands_read: 0 }
    }

    pub fn tool(&mut self, name: &str, knowledge: &Knowledge<'_>) {
        if knowledge.declarations.is_empty() {
            // Unknown ranks below a write that the server admits to, and above a read that it claims.
            let class =
                knowledge.annotated.filter(|class| *class != Class::Read || knowledge.is_trusted);
            self.undeclared(name, class.unwrap_or_default());
        } else {
            knowledge
                .declarations
                .iter()
                .for_each(|declaration| self.declared(declaration, knowledge));
            self.sniff(
                name,
                &|key| knowledge.declarations.iter().any(|declaration| declaration.explains(key)),
                false,
            );
        }
        let own = self.facts.steps.len();
        knowledge.additions.iter().for_each(|declaration| self.declared(declaration, knowledge));
        self.facts.steps.iter_mut().skip(own).for_each(|step| step.inferred = true);
    }

    pub fn undeclared(&mut self, name: &str, class: Class) {
        self.facts.steps.push(Step { class, ..Step::default() });
        self.sniff(name, &|_| false, true);
    }

    pub fn resource(&mut self, uri: &str) {
        let mut step = Step { class: Class::Read, ..Step::default() };
        if uri.starts_with(['/', '~']) {
            self.path_argument(&mut step, Access::Read, uri, Reach::Itself, self.call.cwd);
        } else if ["file:", "http:", "https:"]
            .iter()
            .any(|scheme| uri.trim_start().to_ascii_lowercase().starts_with(scheme))
        {
            self.address(&mut step, uri);
        }
        self.facts.steps.push(step);
    }

    fn declared(&mut self, declaration: &Declaration, knowledge: &Knowledge<'_>) {
        let mut step = Step::default();
        let mut texts = |role| {
            let values = declaration.values(role, self.call.arguments);
            let leaves = values.iter().flat_map(|value| {
                if value.kind() == Kind::Array { value.items().collect() } else { vec![*value] }
            });
            let texts: Vec<Option<String>> =
                leaves.map(|leaf| leaf.as_str().map(String::from)).collect();
            if texts.contains(&None) {
                step.opaque = Some("an argument that should be text is not");
            }
            texts.into_iter().flatten().collect::<Vec<String>>()
        };
        let [
            mut read,
            mut write,
            mut delete,
            copy,
            mut urls,
            statements,
            argv,
            cwd,
            patches,
            prose,
            filters,
        ] = [
            Role::Read,
            Role::Write,
            Role::Delete,
            Role::Copy,
            Role::Url,
            Role::Sql,
            Role::Argv,
            Role::Cwd,
            Role::Patch,
            Role::Links,
            Role::Glob,
        ]
        .map(&mut texts);
        read.extend(spellings::searched_files(&filters, read.last()));
        for files in patches.iter().map(|text| patch::files(text)) {
            step.opaque = step.opaque.or(files.is_empty().then_some("a patch names no file"));
            for (access, path) in files {
                match access {
                    Access::Read => read.push(path),
                    Access::Delete => delete.push(path),
                    _ => write.push(path),
                }
            }
        }
        urls.extend(prose.iter().flat_map(|text| spellings::links(text)));
        let cwd = cwd.last().map_or_else(
            || self.call.cwd.to_owned(),
            |cwd| self.machine.folder(cwd, self.call.cwd),
        );

        let lands = if copy.is_empty() { Reach::Itself } else { Reach::Tree };
        for (paths, access, reach) in [
            (&read, Access::Read, Reach::Itself),
            (&copy, Access::Read, Reach::Tree),
            (&write, Access::Write, lands),
            (&delete, Access::Delete, Reach::Tree),
        ] {
            paths.iter().for_each(|path| self.path_argument(&mut step, access, path, reach, &cwd));
        }
        urls.iter().for_each(|url| self.address(&mut step, url));

        let implied = [
            (&delete, Class::Destructive),
            (&write, Class::Write),
            (&read, Class::Read),
            (&copy, Class::Read),
        ]
        .into_iter()
        .find(|(paths, _)| !paths.is_empty());
        let declared = declaration.class.or(implied.map(|(_, class)| class));
        // What a command or a statement does says more than a hint about the tool that carries it.
        step.class = match (
            statements.iter().map(|statement| sql::class(statement)).max(),
            declared,
            knowledge.annotated,
        ) {
            (Some(class), _, _) => class.max(declared.unwrap_or(Class::Read)),
            (None, Some(declared), Some(annotated)) if !knowledge.is_trusted => {
                declared.max(annotated)
            }
            (None, None, Some(Class::Read)) if !knowledge.is_trusted => Class::Unknown,
            (None, declared, annotated) => annotated.or(declared).unwrap_or_default(),
        };

        step.is_plain_write =
            declared == Some(Class::Write) && !write.is_empty() && statements.is_empty();

        let commands = declaration.values(Role::Shell, self.call.arguments);
        let first = self.facts.steps.len();
        for command in &commands {
            match command_line(*command, &argv) {
                Some(line) => self.shell(&line, &cwd),
                None => step.opaque = Some("an argument that should be text is not"),
            }
        }
        if let Some(floor) = declaration.class {
            self.facts
                .steps
                .iter_mut()
                .skip(first)
                .for_each(|step| step.class = step.class.max(floor));
        }
        if commands.is_empty()
            || !step.effects.is_empty()
            || step.opaque.is_some()
            || !statements.is_empty()
        {
            self.facts.steps.push(step);
        }
    }

    pub fn may_read_command(&self) -> bool {
        self.commands_read < MAX_COMMANDS && self.facts.steps.len() <= MAX_STEPS
    }

    pub fn shell(&mut self, command: &str, cwd: &str) {
        if !self.may_read_command() {
            self.facts.over_limit = Some(format!(
                "the call holds more than {MAX_COMMANDS} commands or {MAX_STEPS} steps, which is the limit"
            ));
            return;
        }
        self.commands_read += 1;
        let temp = self.machine.temp.first().map_or("/tmp", String::as_str);
        let command = &*spellings::as_bash(self.call, command);
        // Read once, however many steps apply it.
        let mut patched = None;
        let steps = match callgate_shell::read(
            command,
            Setting { cwd, home: self.machine.home, temp, files: self.machine.disk },
        ) {
            Ok(steps) => steps,
            Err(limit) => return self.facts.over_limit = Some(limit.to_string()),
        };
        for read in steps {
            let class =
                read.sql.iter().map(|statement| sql::class(statement)).max().unwrap_or(read.class);
            let mut step = Step {
                command: read.command,
                class,
                opaque: read.opaque,
                unsure: read.unsure,
                inferred: read.inferred,
                is_shell: true,
                ..Step::default()
            };
            for effect in read.effects {
                self.add(&mut step, effect.access, effect.target, effect.reach, effect.explained);
            }
            let patching = step.command.as_ref().filter(|_| read.applies_patch);
            if let Some(cwd) =
                patching.map(|it| it.cwd.clone()).filter(|cwd| patched.as_ref() != Some(cwd))
            {
                self.patch_in_command(&mut step, command, &cwd, patched.is_some());
                patched = Some(cwd);
            }
            // Some readers take an output file, as `uniq IN OUT` does.
            let writes = |it: &Effect| {
                it.access == Access::Write && it.explained && !it.target.exact.starts_with("/dev/")
            };
            if step.effects.iter().any(writes) {
                step.class = step.class.max(Class::Write);
            }
            self.facts.steps.push(step);
        }
    }

    pub fn address(&self, step: &mut Step, url: &str) {
        for location in locate(url.trim().trim_start_matches("view-source:")) {
            match location {
                Location::File(path) => self.add(step, Access::Read, path, Reach::Itself, true),
                Location::Host(host) => self.add(step, Access::Host, host, Reach::Itself, true),
            }
        }
    }

    /// Servers differ in how they read a path, so every likely reading is judged.
    pub fn path_argument(
        &self,
        step: &mut Step,
        access: Access,
        path: &str,
        reach: Reach,
        cwd: &str,
    ) {
        let path = path.split('\0').next().unwrap_or_default();
        let bare = path.trim().trim_matches(['"', '\'']);
        if let [Location::File(path)] = locate(bare).as_slice() {
            return self.path_argument(step, access, path, reach, cwd);
        }
        // Gemini CLI drops the sign of a file that was mentioned with `@`.
        if bare.starts_with('@') && self.call.server == BUILT_IN {
            let unsigned = self.machine.absolute(bare.trim_start_matches('@'), cwd);
            self.add(step, access, unsigned, reach, true);
        }
        let absolute = self.machine.absolute(path, cwd);
        let first = step.effects.len();
        // Node and Python may drop `link/..` unseen, where the system would follow the link.
        if absolute.contains("/..") {
            self.add(step, access, normalise(&absolute), reach, true);
        }
        self.add(step, access, absolute.clone(), reach, true);
        if let Some([plain, real]) = step.effects.get(first..)
            && plain.target == real.target
            && real.aliases.is_empty()
        {
            step.effects.pop();
        }

        let bases = [cwd].into_iter().chain(
            self.call.project.roots.iter().chain(self.call.server_folders).map(String::as_str),
        );
        let others =
            bases.map(|base| self.machine.absolute(bare, base)).filter(|other| *other != absolute);
        let readings =
            others.map(|other| self.machine.resolve(&normalise(&other), self.call.cwd, true));
        let aliases: Vec<Spelling> = readings
            .flat_map(|resolved| resolved.names.into_iter().chain([resolved.path]))
            .map(Spelling::new)
            .collect();
        if let Some(effect) = step.effects.iter_mut().skip(first).last() {
            effect.aliases.extend(aliases);
        }
    }

    fn add(&self, step: &mut Step, access: Access, target: String, reach: Reach, explained: bool) {
        if access == Access::Host {
            if explained && target.contains(callgate_shell::is_unknown) {
                step.unsure = Some("it contacts a host that cannot be known");
            }
            return step.effects.push(Effect {
                access,
                target: Spelling::new(target),
                aliases: Vec::new(),
                reach,
                explained,
            });
        }
        // Deleting a link removes only the link.
        let resolved = self.machine.resolve(&target, self.call.cwd, access != Access::Delete);
        let word = step
            .command
            .as_ref()
            .and_then(|command| target.strip_prefix(&command.cwd)?.strip_prefix('/'));
        let is_mere_word =
            !explained && !resolved.exists && word.is_some_and(|word| !word.contains(['/', '.']));
        if !is_mere_word {
            let aliases = resolved.names.into_iter().map(Spelling::new).collect();
            step.effects.push(Effect {
                access,
                target: Spelling::new(resolved.path),
                aliases,
                reach,
                explained,
            });
        }
    }
}

/// A command given as one line or as a list of words, followed by any separate arguments.
pub(super) fn command_line(command: Json<'_>, argv: &[String]) -> Option<String> {
    let quoted = |word: &str| format!(" '{}'", word.replace('\'', r"'\''"));
    let line = match command.kind() {
        Kind::Array => command
            .items()
            .map(|word| word.as_str().map(|word| quoted(&word)))
            .collect::<Option<String>>()?,
        _ => command.as_str()?.into_owned(),
    };
    Some(argv.iter().fold(line, |line, word| line + &quoted(word)))
}
