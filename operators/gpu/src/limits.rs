//! What the shaders need of an adapter, checked against what it says that it has.

use swathflow_kernels::stack::Linking;
use swathflow_kernels::stack::definition::Ministack;
use wgpu::Limits;

use crate::buffers::BATCH_BYTES;
use crate::shader::GROUPS_IN_ROW;

/// The largest ministack that any GPU links, in dates.
pub const MAX_MINISTACK: usize = 64;

/// The most storage buffers and threads of any shader.
const BUFFERS: usize = 8;
const THREADS: usize = 128;
/// The workgroup memory of linking for each row of its matrix, beside the matrix itself.
const ROW_BYTES: usize = 128;

/// Fails unless an adapter with these `limits` can run every shader.
pub(crate) fn check_limits(limits: &Limits) -> Result<(), String> {
    let threads =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let needs = [
        ("bytes in a buffer", largest_buffer(limits), BATCH_BYTES),
        ("buffers in a shader", limits.max_storage_buffers_per_shader_stage as usize, BUFFERS),
        ("threads in a workgroup", threads as usize, THREADS),
        (
            "workgroups in a row",
            limits.max_compute_workgroups_per_dimension as usize,
            GROUPS_IN_ROW,
        ),
    ];
    match needs.into_iter().find(|(_, has, needed)| has < needed) {
        Some((what, has, needed)) => Err(format!("allows {has} {what}, and {needed} are needed")),
        None => Ok(()),
    }
}

/// Returns the most bytes that a shader can address in one buffer.
pub(crate) fn largest_buffer(limits: &Limits) -> usize {
    limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) as usize
}

/// Fails unless `linking` is valid, and half of each ministack's matrix fits a workgroup's memory.
pub(crate) fn check_ministack(limits: &Limits, linking: &Linking) -> Result<(), String> {
    let dates = linking.ministack.min(linking.days.len());
    if dates > MAX_MINISTACK {
        return Err(format!("a GPU links at most {MAX_MINISTACK} dates together, not {dates}"));
    }
    linking.validate()?;
    let rows = linking.ministacks().map(Ministack::new);
    let rows = rows.map(|it| it.extra_rows() + it.uncompressed().len()).max().unwrap_or(0);
    let needed = rows * (rows + 1) / 2 * size_of::<[f32; 2]>() + rows * ROW_BYTES;
    match limits.max_compute_workgroup_storage_size as usize {
        has if has < needed => Err(format!(
            "this GPU has {has} bytes for a workgroup, and linking {dates} dates together needs {needed}"
        )),
        _ => Ok(()),
    }
}

#[test]
fn an_adapter_is_held_to_the_limits_that_it_states() {
    let least = Limits::default();
    assert_eq!(check_limits(&least), Ok(()));
    let few_buffers = Limits { max_storage_buffers_per_shader_stage: 4, ..least.clone() };
    let refusal = check_limits(&few_buffers).unwrap_err();
    assert_eq!(refusal, "allows 4 buffers in a shader, and 8 are needed");

    let usual = Linking::new((0..200).map(|date| 12 * date));
    assert_eq!(check_ministack(&least, &usual), Ok(()));
    let largest = Linking { ministack: MAX_MINISTACK, ..usual };
    assert!(check_ministack(&least, &largest).unwrap_err().contains("has 16384 bytes"));
    let roomy = Limits { max_compute_workgroup_storage_size: 32 << 10, ..least };
    assert_eq!(check_ministack(&roomy, &largest), Ok(()));
}
