//! HTTP, as a feed that polls and as a sink that posts.

mod feed;
mod webhook;

pub(crate) use feed::HttpFeed;
pub(crate) use webhook::Webhook;
