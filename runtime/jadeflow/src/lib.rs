//! An actor-based stream-processing runtime for sensor fleets.
