//! The methods by which queries, jobs and calls all choose their readings.

/// For a type with a field `scope`.
macro_rules! scope_methods {
    () => {
        /// Asks only the nodes in `area`, and in the areas inside it.
        pub fn area(mut self, area: impl Into<String>) -> Self {
            self.scope.area = Some(area.into());
            self
        }

        /// Takes only readings at `start` or later.
        pub fn from(mut self, start: $crate::Timestamp) -> Self {
            self.scope.from = Some(start);
            self
        }

        /// Takes only readings before `end`.
        pub fn to(mut self, end: $crate::Timestamp) -> Self {
            self.scope.to = Some(end);
            self
        }

        /// Takes only readings from `length` ago until now, by this machine's clock.
        pub fn last(self, length: std::time::Duration) -> Self {
            let now = $crate::Timestamp::now();
            self.from(now - length).to(now)
        }

        /// Asks only sensors that state at least this fidelity, from 0 to 1.
        pub fn min_fidelity(mut self, fidelity: f64) -> Self {
            self.scope.min_fidelity = Some(fidelity);
            self
        }

        /// Asks only sensors that state that they are read at least this often.
        pub fn max_interval(mut self, interval: std::time::Duration) -> Self {
            self.scope.max_interval = Some(interval.into());
            self
        }

        pub(crate) fn within(self, scope: jadeflow_flow::Scope) -> Self {
            Self { scope, ..self }
        }
    };
}
pub(crate) use scope_methods;
