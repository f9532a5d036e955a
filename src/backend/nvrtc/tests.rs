//! CI has versions 13.0 and 11.8.

use super::{Nvrtc, choose, installed};
use crate::backend::testing::{h100, nvrtc_or_skip};
use crate::backend::{Capabilities, Source, template};
use crate::scalar::Precision;

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_library_that_lacks_a_function_is_passed_over() {
    let error = Nvrtc::load("libm.so.6").err().unwrap();
    assert!(matches!(error, libloading::Error::DlSym { .. }), "{error}");
}

#[test]
fn the_newest_version_that_serves_the_driver_and_the_gpu_is_taken() {
    if nvrtc_or_skip().is_none() {
        return;
    }
    for nvrtc in installed() {
        let (major, oldest) = (nvrtc.version.0, nvrtc.archs[0]);
        // Later versions are too new for this driver.
        assert_eq!(choose(installed(), major, 80).unwrap().version.0, major);
        // Later versions may have dropped this GPU.
        let chosen = choose(installed(), 99, oldest).unwrap();
        assert!(chosen.version.0 >= major && chosen.archs.contains(&oldest));

        let alone = |driver, arch| choose([nvrtc].into_iter(), driver, arch).err().unwrap();
        assert!(alone(major - 1, 80).contains("too new for a driver"));
        assert!(alone(major, 20).contains("cannot compile for this GPU, sm_20"));
    }
}

/// Reaches each piece of PTX in the headers, which is compiled only where it is used.
const EVERY_INSTRUCTION: &str = "
KERNEL probe(GLOBAL cplx *values, GLOBAL f16 *halves) {
    SHARED cplx copies[GROUP_SIZE];
    PREFETCH(values + 1);
    START_COPY_IF(LOCAL_ID > 0, copies + LOCAL_ID, values);
    FINISH_COPIES();
    cplx sums[2] = {two_sum_add(values, copies[1]), take(values + 1)};
    MOVE(sums[1], sums[1] + load_half_pair((GLOBAL f16_pair *)halves));
#ifdef DEPTH
    cplx terms[DEPTH] = {sums[0]};
    real weights[DEPTH] = {most_in_quad(sums[1].x)};
    Left left;
    Right right;
    replace_left(&left, terms);
    make_right(&right, weights);
#if !FP64
    shrink(&left, sums[1].y);
#endif
    END_SET_OF_COPIES();
    FINISH_COPIES_BUT(1);
    WARP_BARRIER();
    if (any_in_warp(least_in_warp(of_thread(LOCAL_ID, 1)))) add_product(sums, &left, &right);
#endif
    plain_add_if(LOCAL_ID > 1, values, sums[0]);
    fixed_point_add_if(LOCAL_ID > 2, values + 2, sums[1].x);
    store_half(halves, rsqrt_of_normal(sums[1].y));
}";

#[test]
fn every_version_has_the_instructions_that_a_gpu_gets() {
    if nvrtc_or_skip().is_none() {
        return;
    }
    for nvrtc in installed() {
        // The headers tell these apart.
        for arch in [50, 60, 75, 80, 90, 100] {
            if !nvrtc.archs.contains(&arch) {
                continue;
            }
            let capabilities = Capabilities {
                nvidia_arch: arch,
                ..h100()
            };
            for (precision, depth) in [
                (Precision::Single, 2),
                (Precision::Single, 4),
                (Precision::Double, 1),
                (Precision::Double, 2),
                (Precision::Double, 4),
            ] {
                let mut source = Source::new("probe", precision, 64)
                    .define("SHARE_BITS", 4)
                    .include(template!("atomics.h"))
                    .include(template!("fixed_point.h"));
                if crate::backend::has_tensor_cores(arch) {
                    source = (source.define("DEPTH", depth)).include(template!("tensor_cores.h"));
                }
                let text = source.append(EVERY_INSTRUCTION).render(&capabilities);
                if let Err(error) = nvrtc.compile(&text, arch) {
                    panic!("sm_{arch} in {precision:?}: {error}");
                }
            }
        }
    }
}
