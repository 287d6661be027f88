//! The batches' methods.

use anyhow::Result;
use tiller_agent::Serves;
use tiller_protocol::*;

use crate::methods::Local;

macro_rules! ask_batches {
    ($($method:ident),*) => {$(
        impl Serves<$method> for Local {
            async fn call(&self, params: $method) -> Result<<$method as Method>::Result> {
                self.0.batches.call(params).await
            }
        }
    )*};
}

ask_batches!(StartBatch, ListBatches, GetBatch, CancelBatch, GetBatchResult);
