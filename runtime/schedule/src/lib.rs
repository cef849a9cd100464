//! Tail-latency budgets and queue order.
