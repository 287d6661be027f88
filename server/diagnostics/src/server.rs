//! One project's language server: started when first needed, asked one thing at a time, restarted if it fails.

use std::{
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::try_join_all;
use tiller_protocol::{Fix, Problem};
use tokio::time::timeout;

use crate::{
    Launcher, blocking, cargo,
    connection::{Connection, Failure},
    files::{Files, Texts},
    lock, lsp,
    session::Session,
    table::{self, Reach, Spec},
    watch::spawn,
};

const MAX_FAILURES: u32 = 3;
/// A server that takes longer than this over a question has hung. Loading and building a project are not timed.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Server {
    pub(crate) spec: Spec,
    pub(crate) project: PathBuf,
    command: (PathBuf, Vec<String>),
    launcher: Arc<dyn Launcher>,
    /// Held for the whole of a question, since each is about its own version of the texts.
    turn: tokio::sync::Mutex<()>,
    life: Mutex<Life>,
}

#[derive(Default)]
struct Life {
    session: Option<Arc<Session>>,
    failures: u32,
    notice: Option<String>,
}

impl Server {
    pub(crate) fn new(
        spec: Spec,
        project: PathBuf,
        command: (PathBuf, Vec<String>),
        launcher: Arc<dyn Launcher>,
    ) -> Self {
        Self { spec, project, command, launcher, turn: tokio::sync::Mutex::default(), life: Mutex::default() }
    }

    pub(crate) fn checks(&self, path: &Path) -> bool {
        self.spec.checks(path) && path.starts_with(&self.project)
    }

    pub(crate) fn is_given_up(&self) -> bool {
        lock(&self.life).failures >= MAX_FAILURES
    }

    pub(crate) fn take_notice(&self) -> Option<String> {
        mem::take(&mut lock(&self.life).notice)
    }

    pub(crate) fn running(&self) -> Option<Arc<Session>> {
        lock(&self.life).session.clone()
    }

    /// Those of `files` that it checked, and their problems.
    pub(crate) async fn problems(&self, files: &Files, texts: &Texts) -> Option<(Files, Vec<Problem>)> {
        let answers = loop {
            let (_turn, session) = self.prepare(texts).await?;
            let reloads = session.connection.heard().reloads;
            let questions = files.iter().map(async |path| match texts.contains_key(path) {
                true => session.diagnostics(path).await,
                // A file that does not exist has no problems.
                false => Ok((!path.exists()).then(Vec::new)),
            });
            let answers = self.survive(&session, patiently(try_join_all(questions)).await)?;
            if session.connection.heard().reloads == reloads {
                break answers;
            }
        };
        let (mut checked, mut problems) = (Files::new(), Vec::new());
        for (path, diagnostics) in files.iter().zip(answers).filter_map(|(path, answer)| Some((path, answer?))) {
            checked.insert(path.clone());
            problems.extend(diagnostics.iter().filter_map(|each| lsp::problem(path, each, &self.spec.name)));
        }
        Some((checked, problems))
    }

    /// What cargo finds in the whole project. Other questions are answered meanwhile.
    pub(crate) async fn build_problems(&self, texts: &Texts) -> Option<Vec<Problem>> {
        let build = self.prepare(texts).await?.1.build(|| {
            let (launcher, project) = (self.launcher.clone(), self.project.clone());
            spawn(async move {
                let folder = project.clone();
                let command = blocking(move || {
                    let cargo = table::on_path("cargo", &launcher.search_path())?;
                    launcher.command(&cargo, &cargo::ARGUMENTS.map(String::from), &folder).ok()
                });
                Some(cargo::check(command.await?, &project).await.ok()??.into())
            })
        });
        Some(build.await?.iter().map(|found| found.problem.clone()).collect())
    }

    pub(crate) async fn fixes(&self, problem: &Problem, texts: &Texts) -> Option<Vec<Fix>> {
        let (_turn, session) = self.prepare(texts).await?;
        self.survive(&session, patiently(session.fixes(problem)).await)
    }

    /// Waits for our turn with a server that is ready and sees `texts`.
    pub(crate) async fn prepare(&self, texts: &Texts) -> Option<(tokio::sync::MutexGuard<'_, ()>, Arc<Session>)> {
        let turn = self.turn.lock().await;
        if let Some(session) = self.running().filter(|session| session.connection.is_gone()) {
            self.survive::<()>(&session, Err(Failure::Gone));
        }
        let session = match self.running() {
            Some(session) => session,
            None => self.start().await?,
        };
        let connection = &session.connection;
        self.survive(&session, patiently(connection.until(|heard| heard.capabilities.as_ref().map(drop))).await)?;
        session.show(&texts.iter().filter(|(path, _)| self.checks(path)).collect());
        if self.spec.reach == Reach::Cargo {
            // Until it has loaded the project, it finds no problems at all.
            self.survive(&session, connection.until(|heard| heard.is_quiescent.then_some(())).await)?;
        }
        Some((turn, session))
    }

    async fn start(&self) -> Option<Arc<Session>> {
        if self.is_given_up() {
            return None;
        }
        let (launcher, (program, arguments), project) =
            (self.launcher.clone(), self.command.clone(), self.project.clone());
        let command = blocking(move || launcher.command(&program, &arguments, &project)).await;
        let connection =
            command.and_then(|it| Connection::start(it, &self.project, (self.spec.options)(&self.project)));
        let connection = connection.map_err(|error| self.fail(&error.into())).ok()?;
        Some(lock(&self.life).session.insert(Arc::new(Session::new(connection))).clone())
    }

    /// Ends `session` on a failure, which counts once however many callers see it.
    pub(crate) fn survive<T>(&self, session: &Arc<Session>, result: Result<T, Failure>) -> Option<T> {
        if let Err(failure) = &result
            && self.running().is_some_and(|running| Arc::ptr_eq(&running, session))
        {
            self.fail(failure);
        }
        result.ok()
    }

    fn fail(&self, failure: &Failure) {
        let mut life = lock(&self.life);
        life.session = None;
        life.failures += 1;
        if life.failures == 1 {
            let name = &self.spec.name;
            life.notice = Some(format!(
                "The language server {name} {failure}, so some problems may go unreported. After {MAX_FAILURES} failures it stays off."
            ));
        }
    }
}

pub(crate) async fn patiently<T>(question: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    timeout(PATIENCE, question).await.unwrap_or(Err(Failure::Hung))
}
