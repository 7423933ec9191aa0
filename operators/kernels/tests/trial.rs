//! A trial takes a device only if it is right and faster.

use std::time::Duration;

use ndarray::{Array2, Array3, ArrayView2};
use swathflow_geometry::Shape;
use swathflow_kernels::InstructionSet;
use swathflow_kernels::device::{Device, Kernel, Trial};
use swathflow_kernels::stack::{Filtered, LinkTask, Linked, Linking, Padded, Shp};
use swathflow_kernels::unwrap::{IfgSample, Merger, Unwrapped};

/// A device that can only link. It sleeps for `wait`, and adds `rotation` radians to each phase.
#[derive(Debug, Default)]
struct Flawed {
    wait: Duration,
    rotation: f32,
}

fn lost<R>() -> Result<R, String> {
    Err("lost".to_owned())
}

impl Device for Flawed {
    fn run_link(&self, stack: &Padded, shp: &Shp, task: &LinkTask) -> Result<Linked, String> {
        std::thread::sleep(self.wait);
        let mut linked = InstructionSet::default().run_link(stack, shp, task)?;
        linked.slcs *= num_complex::Complex32::cis(self.rotation);
        Ok(linked)
    }

    fn count_shp(&self, _: &Padded, _: &Shp) -> Result<Array2<u16>, String> {
        lost()
    }

    fn mask_shp(&self, _: &Padded, _: &Shp) -> Result<Array3<u8>, String> {
        lost()
    }

    fn filter(
        &self,
        _: &Padded,
        _: &Shp,
        _: &[(usize, usize)],
        _: bool,
    ) -> Result<Filtered, String> {
        lost()
    }

    fn grow(&self, _: &mut Merger, _: ArrayView2<IfgSample>) -> Result<Unwrapped, String> {
        lost()
    }
}

#[test]
fn a_device_must_work_agree_and_be_faster() {
    let kernel = Kernel::Link { shp: Shp::default(), linking: Linking::new(0..4) };
    let trial = Trial::new(&kernel, Shape::square(8));
    let slow = Flawed { wait: Duration::from_millis(500), rotation: 0.0 };
    let rotating = |rotation| Flawed { rotation, ..Flawed::default() };
    assert!(trial.gain(&rotating(1e-3), &slow, 2).unwrap() > 1.0);
    assert!(trial.gain(&slow, &rotating(0.0), 2).unwrap_err().contains("speed of 2 thread(s)"));
    for rotation in [0.02, f32::NAN] {
        let refusal = trial.gain(&rotating(rotation), &rotating(0.0), 2);
        assert_eq!(refusal.unwrap_err(), "it differed from the CPU on 64 of 64 pixels");
    }
    let growing = Trial::new(&Kernel::Grow, Shape::square(8));
    assert_eq!(growing.gain(&slow, &InstructionSet::default(), 2), lost());
}
