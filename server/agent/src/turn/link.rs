//! One request to one model, from passing the meter to paying for it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tiller_models::{Delta, Draft, Encoder, Failure, FailureKind, Model, Prompt, Stop, ToolSpec};
use tiller_protocol::{Actor, Approval, Decision, EndReason, Event, Reply};
use tiller_store::Spent;

use super::{Ending, Role, Turn, casting::Circumstances};
use crate::{
    meter::{Admission, Booked, Request},
    task::Task,
    tools::suited_to,
};

/// For code, until the provider has counted some.
pub(super) const BYTES_PER_TOKEN: usize = 3;
const SMALLEST_OUTPUT: u64 = 1024;
const CROWD_PAUSE: Duration = Duration::from_millis(50);

/// A model, with the conversation as encoded for it.
pub(super) struct Link {
    pub(super) chosen_by: Circumstances,
    pub(super) role: &'static str,
    pub(super) model: Arc<Model>,
    pub(super) encoder: Encoder,
    /// The first `.0` bytes of the request are known to make at most `.1` tokens.
    pub(super) counted: (usize, u64),
}

impl Link {
    pub(super) async fn open(turn: &Turn, role: Role, instructions: &str, tools: &[ToolSpec]) -> anyhow::Result<Self> {
        let chosen_by = turn.circumstances()?;
        let (role, model) = (role.name(), turn.cast(role, &chosen_by).await?);
        let tools = &suited_to(&model, tools);
        let encoder = Encoder::new(&model, &Prompt { task_id: &turn.task.id, instructions, tools });
        Ok(Self { chosen_by, role, model, encoder, counted: (0, 0) })
    }

    /// The weight of the request that would start now.
    pub(super) fn next_weight(&mut self, task: &Task) -> usize {
        task.state(|state| {
            self.encoder.update(&state.conversation)
                + state.next_message().map_or(0, |next| self.encoder.weight_of(&next))
        })
    }

    pub(super) fn tokens_per_byte(&self) -> f64 {
        let (weight, tokens) = self.counted;
        if weight == 0 { 1.0 / BYTES_PER_TOKEN as f64 } else { (tokens as f64 / weight as f64).clamp(0.2, 1.0) }
    }

    /// Sends what is encoded. It is paid for however it ends; the inner ending is a cancel.
    pub(super) async fn send(
        &mut self,
        turn: &Turn,
        Booked { reservation, output_limit, open: _open }: Booked,
        weight: usize,
        show: impl FnMut(Delta),
    ) -> anyhow::Result<(Reply, Result<Result<Stop, Failure>, Ending>)> {
        let (task, mut draft, started) = (&turn.task, Draft::default(), SystemTime::now());
        let outcome = turn.unless_cancelled(self.model.stream(self.encoder.body(output_limit), &mut draft, show)).await;
        let request = draft.usage(weight, &self.model);
        tiller_telemetry::observe_request(|| tiller_telemetry::Request {
            task_id: task.id.clone(),
            started,
            role: self.role,
            provider: self.model.provider().id,
            model: self.model.name.clone(),
            server: self.model.server(),
            usage: request,
            outcome: in_a_word(&outcome, &draft.reply),
        });
        task.world.with_ledger(|ledger| ledger.settle(reservation, &request))?;
        if let Some(tokens) = draft.reported_prompt_tokens() {
            self.counted = (weight, tokens);
        }
        if request.prompt_tokens() > 0 {
            let mut total = task.state(|state| state.total);
            total += request;
            let (context_window, budget) = (self.model.context_window, turn.meter.cap(task));
            let model = Some(self.model.name.clone());
            task.emit(Actor::Tiller, Event::Usage { request, total, context_window, budget, model })?;
        }
        Ok((draft.reply, outcome))
    }
}

/// How a request ended, as telemetry names it.
fn in_a_word(outcome: &Result<Result<Stop, Failure>, Ending>, reply: &Reply) -> Result<&'static str, &'static str> {
    match outcome {
        Ok(Ok(Stop::Finished)) => Ok(if reply.calls.is_empty() { "stop" } else { "tool_call" }),
        Ok(Ok(Stop::CutOff)) => Ok("length"),
        Ok(Ok(Stop::Refused)) => Ok("content_filter"),
        Ok(Ok(Stop::Repeating)) => Err("repeating"),
        Ok(Err(failure)) => Err(match failure.kind {
            FailureKind::Transient => "transient",
            FailureKind::Auth => "auth",
            FailureKind::Payment => "payment",
            FailureKind::Overflow => "overflow",
            FailureKind::Fatal => "fatal",
        }),
        Err(_) => Err("cancelled"),
    }
}

/// Passes the meter, asking the user for more if the task's budget is spent.
pub(super) async fn admit(turn: &Turn, link: &mut Link, weigh: impl Fn(&mut Link) -> usize) -> Result<Booked, Ending> {
    loop {
        let weight = weigh(link);
        // No tokeniser makes more than a token of each byte.
        let prompt_bound = link.counted.1.saturating_add(weight.saturating_sub(link.counted.0) as u64);
        let request = Request { model: &link.model, prompt_bound, output_bound: link.encoder.default_output_limit() };
        if let Some((sponsor, tariff)) = turn.task.world.options.sponsor.as_ref().zip(link.model.tariff) {
            let (prompt, per_token) = tariff.worst_case(prompt_bound);
            let most =
                (prompt + per_token * request.output_bound as f64).min(turn.meter.cap(&turn.task).unwrap_or(f64::MAX));
            turn.unless_cancelled(sponsor.cover(most)).await??;
        }
        match turn.meter.admit(&turn.task, &request)? {
            Admission::Granted(booked) => {
                // Providers refuse a request whose prompt and output limit together pass the window.
                let prompt = (weight as f64 * link.tokens_per_byte() * 1.1) as u64;
                let space = link.model.context_window.saturating_sub(prompt).max(SMALLEST_OUTPUT);
                let asked = booked.output_limit.or(link.encoder.known_output_limit().filter(|most| *most > space));
                return Ok(Booked { output_limit: asked.map(|asked| asked.min(space)), ..booked });
            }
            Admission::OverTaskCap(spent) => ask_for_more(turn, spent, link.model.tariff.is_some()).await?,
            Admission::Crowded => turn.unless_cancelled(tokio::time::sleep(CROWD_PAUSE)).await?,
            Admission::OverSharedCap(why) => return Err(Ending::new(EndReason::Budget, why)),
        }
    }
}

async fn ask_for_more(turn: &Turn, spent: Spent, is_priced: bool) -> Result<(), Ending> {
    let (task, cap) = (&turn.task, turn.meter.cap(&turn.task).unwrap_or_default());
    let (used, why, remedy) = match is_priced || spent.dollars >= cap {
        true => (
            format!("Spent ${:.2}.", spent.dollars),
            format!("The next request could pass the budget of ${cap:.2}."),
            "a higher --budget",
        ),
        false => (
            format!("Made {} requests.", spent.unpriced),
            "That is the limit for a model of unknown price.".into(),
            "--price or --budget none",
        ),
    };
    if task.world.options.is_attended {
        let approval =
            Approval { title: format!("{used} Continue?"), reason: Some(why.clone()), ..Approval::default() };
        if turn.unless_cancelled(task.request_approval(approval)).await??.decision == Decision::Approve {
            turn.meter.raise(task, spent);
            return Ok(());
        }
        return Err(Ending::new(EndReason::Budget, format!("{used} {why}")));
    }
    Err(Ending::new(EndReason::Budget, format!("{used} {why} To go on, use --continue with {remedy}.")))
}
