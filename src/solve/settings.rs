//! The settings that solvers share, so that each has one name, one type and one default.

/// Gives a solver the stopping rules that all have, and the settings that are listed after it. A
/// `preconditioner` takes its description from the list.
macro_rules! settings {
    ($solver:ident: $($(#[$doc:meta])* $setting:ident),+ $(,)?) => {
        impl<'a, E: $crate::Element> $solver<'a, E> {
            $(settings!(@$setting $(#[$doc])*);)+

            /// The most iterations. The default is 100.
            pub fn iterations(mut self, iterations: usize) -> Self {
                self.monitor.iterations = iterations;
                self
            }

            /// The relative residual at which to stop. The default is 1e-6.
            pub fn tolerance(mut self, tolerance: f64) -> Self {
                self.monitor.tolerance = tolerance;
                self
            }

            /// Called after each iteration. `Break` stops the solver, with `x` as it is then.
            pub fn callback(
                mut self,
                callback: impl FnMut(&$crate::solve::Progress<'_, E>) -> std::ops::ControlFlow<()> + 'a,
            ) -> Self {
                self.monitor.callback = Some(Box::new(callback));
                self
            }
        }

        impl<E: $crate::Element> std::fmt::Debug for $solver<'_, E> {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($solver))
                    .field("iterations", &self.monitor.iterations)
                    .field("tolerance", &self.monitor.tolerance)
                    .finish_non_exhaustive()
            }
        }
    };
    (@weights) => {
        /// The diagonal of `W`: finite, not negative, and [broadcast](crate::DeviceArray#operations)
        /// over `y`. The default is 1.
        pub fn weights(mut self, weights: &'a $crate::DeviceArray<E::Real>) -> Self {
            self.fit.set_weights(weights);
            self
        }
    };
    (@lambda) => {
        /// `λ`: finite, and zero or more. The default is 0.
        pub fn lambda(mut self, lambda: f64) -> Self {
            self.lambda = lambda;
            self
        }
    };
    (@preconditioner $(#[$doc:meta])+) => {
        $(#[$doc])+
        pub fn preconditioner(
            mut self,
            preconditioner: &'a impl $crate::linalg::Operator<Element = E>,
        ) -> Self {
            self.preconditioner = Some(preconditioner);
            self
        }
    };
    (@term) => {
        /// Adds `penalty(operator · x)` to the objective.
        pub fn term(
            mut self,
            operator: impl $crate::linalg::Operator<Element = E> + 'a,
            penalty: impl $crate::solve::Prox<E> + 'a,
        ) -> Self {
            self.terms.push($crate::solve::term::Term::new(operator, penalty));
            self
        }
    };
}

pub(super) use settings;
