//! Mergeable online models and the controller that syncs them.
