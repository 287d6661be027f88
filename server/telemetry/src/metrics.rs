//! The instruments.

use opentelemetry::metrics::{Counter, Histogram, Meter};

pub(crate) struct Metrics {
    pub(crate) tokens: Histogram<u64>,
    pub(crate) cost: Counter<f64>,
    pub(crate) request_seconds: Histogram<f64>,
    pub(crate) tool_seconds: Histogram<f64>,
    pub(crate) turn_seconds: Histogram<f64>,
}

impl Metrics {
    pub(crate) fn new(meter: &Meter) -> Self {
        let buckets = |first: f64, factor: f64| (0..14).map(|step| first * factor.powi(step)).collect();
        let seconds = |name: &'static str, shortest| {
            meter.f64_histogram(name).with_unit("s").with_boundaries(buckets(shortest, 2.0)).build()
        };
        let tokens = meter.u64_histogram("gen_ai.client.token.usage").with_unit("{token}");
        Self {
            tokens: tokens.with_boundaries(buckets(1.0, 4.0)).build(),
            cost: meter.f64_counter("tiller.cost").with_unit("{USD}").build(),
            request_seconds: seconds("gen_ai.client.operation.duration", 0.01),
            tool_seconds: seconds("gen_ai.execute_tool.duration", 0.01),
            turn_seconds: seconds("gen_ai.invoke_agent.duration", 0.4),
        }
    }
}
