//! Objects from segments, by merging neighbours in their adjacency graph.
//!
//! A [`GraphBuilder`] measures the part of a [`RegionGraph`] in one window. [`agglomerate`] makes the merges
//! within one block that cannot depend on what lies outside it, and hands the other regions on to a larger block, as
//! in Lu, Zlateski and Seung (2021), "Large-scale image segmentation based on distributed clustering
//! algorithms". The [`MergeLog`]s of all blocks are a [`Hierarchy`], whose cuts are [`Objects`].

mod agglomeration;
mod criterion;
mod graph;
mod hierarchy;
mod measuring;

pub use agglomeration::{Block, agglomerate};
pub use criterion::Criterion;
pub use graph::RegionGraph;
pub use hierarchy::{Cut, Hierarchy, MergeLog, Objects};
pub use measuring::GraphBuilder;
