//! A cluster that grows, shrinks and looks after itself.

mod growth;
mod joining;
mod kubeadm_join;
mod masters;
mod seeded;
mod timers;
