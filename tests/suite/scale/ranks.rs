//! Ranks that are threads. `cli/tests/peers/test_mpi.py` has those of MPI.

use std::ops::ControlFlow;

use larmor::Nufft;
use larmor::linalg::{Differences, Identity, Operator, Scaled, Stack, adjointness_error};
use larmor::mri::{GradientDelays, MapEstimator, Sense};
use larmor::ndarray::concatenate;
use larmor::solve::{Admm, Fista, L1, LeastSquares, Lsmr, PrimalDual, Stop};

use super::*;

fn number(value: f32) -> Result<DeviceArray<f32>> {
    DeviceArray::from_host(&Device::cpu(), &larmor::ndarray::arr0(value))
}

#[test]
fn shares_cover_all_things_in_order() -> Result<()> {
    let shares = |things| Ranks::run_threads(3, |ranks| Result::Ok(ranks.share(things)));
    assert_eq!(shares(7)?, [0..3, 3..5, 5..7]);
    assert_eq!(shares(1)?, [0..1, 1..1, 1..1]);
    assert_eq!(Ranks::single().share(4), 0..4);
    assert!(matches!(
        Ranks::run_threads(0, |_| Result::Ok(())),
        Err(Error::InvalidArgument { .. })
    ));
    Ok(())
}

#[test]
fn large_arrays_are_summed_and_broadcast_in_pieces() -> Result<()> {
    let values = Array1::from_shape_fn((1 << 21) + 5, |at| Complex32::new((at % 1001) as f32, 1.0));
    for device in devices() {
        Ranks::run_threads(3, |ranks| {
            let own = || DeviceArray::from_host(device, &(&values * ranks.rank() as f32));
            let (mut sum, mut copy) = (own()?, own()?);
            ranks.sum(&mut sum)?;
            ranks.broadcast(&mut copy, 2)?;
            assert!(
                sum.to_host()? == (&values * 3.0).into_dyn()
                    && copy.to_host()? == (&values * 2.0).into_dyn()
            );
            assert!(ranks.broadcast(&mut copy, 3).is_err());
            ranks.sum(&mut DeviceArray::<f32>::zeros(device, &[0])?)
        })?;
    }
    Ok(())
}

#[test]
fn teams_sum_among_themselves() -> Result<()> {
    let sums = Ranks::run_threads(5, |ranks| {
        let mut x = number(ranks.rank() as f32)?;
        let place = ranks.split(usize::MAX - ranks.rank() % 2, |team| {
            team.sum(&mut x).map(|()| team.rank())
        })?;
        Result::Ok((place, x.norm()?))
    })?;
    assert_eq!(sums, [(0, 6.0), (0, 4.0), (1, 6.0), (1, 4.0), (2, 6.0)]);
    Ok(())
}

#[test]
fn a_failure_anywhere_reaches_every_rank_with_its_message() {
    for (failing, step) in (0..4).flat_map(|rank| (0..4).map(move |step| (rank, step))) {
        let heard = std::sync::Mutex::new(Vec::new());
        let result = Ranks::run_threads(4, |ranks| {
            let at = |now| match (ranks.rank(), now) == (failing, step) {
                true => Err(Error::Custom("the disk is full".into())),
                false => Ok(()),
            };
            let work = || {
                at(0)?;
                ranks.split(ranks.rank() / 2, |team| {
                    at(1)?;
                    team.sum(&mut number(1.0)?)?;
                    at(2)
                })?;
                at(3)?;
                ranks.sum(&mut number(1.0)?)
            };
            work().inspect_err(|error| heard.lock().unwrap().push(error.to_string()))
        });
        assert!(matches!(result, Err(Error::Custom(_))), "{result:?}");
        let mut heard = heard.into_inner().unwrap();
        heard.sort();
        let told = format!("rank {failing}: the disk is full");
        assert_eq!(heard, [&told, &told, &told, "the disk is full"]);
    }
}

#[test]
fn no_rank_waits_for_one_that_has_panicked_left_or_strayed() {
    let panicked = std::panic::catch_unwind(|| {
        Ranks::run_threads(3, |ranks| {
            assert_ne!(ranks.rank(), 1, "on purpose");
            ranks.sum(&mut number(1.0)?)
        })
    });
    assert!(
        panicked
            .unwrap_err()
            .downcast::<String>()
            .unwrap()
            .contains("on purpose")
    );
    let strays: [fn(&Ranks) -> Result<()>; 3] = [
        |_| Ok(()),
        |ranks| ranks.broadcast(&mut number(1.0)?, 0),
        |ranks| ranks.sum(&mut DeviceArray::<f32>::zeros(&Device::cpu(), &[2])?),
    ];
    for stray in strays {
        let result = Ranks::run_threads(3, |ranks| match ranks.rank() {
            2 => stray(ranks),
            _ => ranks.sum(&mut number(1.0)?),
        });
        assert!(result.unwrap_err().to_string().contains("out of step"));
    }
    let past_the_team = Ranks::run_threads(2, |ranks| {
        ranks.split(0, |_| match ranks.rank() {
            0 => ranks.sum(&mut number(1.0)?),
            _ => Ok(()),
        })
    });
    assert!(past_the_team.unwrap_err().to_string().contains("is split"));
    let escaped = Ranks::run_threads(2, |ranks| Ok::<_, Error>(ranks.clone())).unwrap();
    assert!(matches!(
        escaped[0].sum(&mut number(1.0).unwrap()),
        Err(Error::Rank { .. })
    ));
}

#[test]
fn a_sweep_of_solvers_works_unchanged_on_shared_coils() -> Result<()> {
    let scan = Scan::new(Case::GivenMaps, 3)?;
    let steps = random::<f32>(&[3, scan.k.len()], 3).mapv(|z| 0.5 + z.norm());
    let solutions = |ranks: &Ranks, device: &Device| {
        let own = Slice::from(ranks.share(3));
        let builder = Encoding::builder(&SHAPE, &scan.k).maps(scan.maps.slice_axis(Axis(0), own));
        let a = Scaled::new(builder.ranks(ranks).tolerance(1e-5).build(device)?, 0.01);
        assert!(adjointness_error(&a)? < 1e-5);
        let y = DeviceArray::from_host(device, &scan.samples.slice_axis(Axis(0), own))?;
        let steps = DeviceArray::from_host(device, &steps.slice_axis(Axis(0), own))?;
        let edges = Differences::new(device, &SHAPE, &[0, 1])?;
        let admm = || Admm::new(&a).term(&edges, L1::new(1.0)).iterations(3);
        let solve = |solver: usize| {
            let x = &mut DeviceArray::zeros(device, &SHAPE)?;
            let report = match solver {
                0 => LeastSquares::new(&a).lambda(0.1).iterations(4).solve(&y, x),
                1 => Lsmr::new(&a).lambda(0.1).iterations(4).solve(&y, x),
                2 => Fista::new(&a, L1::new(1.0)).iterations(4).solve(&y, x),
                3 => PrimalDual::new(&a)
                    .preconditioner(&steps)
                    .iterations(4)
                    .solve(&y, x),
                4 => admm().solve(&y, x),
                _ => admm().absolute_deviations(true).solve(&y, x),
            }?;
            Ok((x.to_host()?, *report.residuals().last().unwrap()))
        };
        Result::<Vec<_>>::from_iter((0..6).map(solve))
    };
    let plain = solutions(&Ranks::single(), &Device::cpu())?;
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        for count in [2, 4] {
            let all = Ranks::run_threads(count, |ranks| solutions(ranks, device))?;
            assert!(all.iter().all(|solutions| *solutions == all[0]));
            for (solver, ((x, residual), (expected, plain))) in
                all[0].iter().zip(&plain).enumerate()
            {
                assert_close(x, expected, PIPELINE_TOLERANCE, (solver, count, device));
                assert!(
                    (residual / plain - 1.0).abs() < 1e-2,
                    "solver {solver}: {residual}, {plain}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn the_parts_take_each_ranks_own_coils() -> Result<()> {
    let (scan, device) = (Scan::new(Case::Defaults, 3)?, &Device::cpu());
    let parts = |ranks: &Ranks| {
        let own = ranks.share(3);
        let y = DeviceArray::from_host(
            device,
            &scan.samples.slice_axis(Axis(0), own.clone().into()),
        )?;
        let delays = GradientDelays::estimate_on_ranks(&scan.k, READOUT, &y, ranks)?;
        let maps = MapEstimator::new(&SHAPE, &scan.k)
            .ranks(ranks)
            .estimate(&y)?;
        let nufft = Nufft::builder(&SHAPE, &scan.k)
            .batch(own.len())
            .build(device)?;
        let sense = Sense::from_device_maps(nufft, maps)?.with_ranks(ranks);
        let stacked = Stack::new(&sense, Identity::new(device, &SHAPE));
        assert_eq!(stacked.is_ok(), ranks.count() == 1);
        Result::Ok((delays, sense.back_project(&y, None)?.to_host()?))
    };
    let (delays, image) = parts(&Ranks::single())?;
    for shared in Ranks::run_threads(2, parts)? {
        assert_eq!(shared.0, delays);
        assert_close(&shared.1, &image, 2e-4, "two ranks");
    }
    Ok(())
}

#[test]
fn espirit_serves_more_ranks_than_it_has_pixels_or_patches() -> Result<()> {
    let (shape, k) = ([2, 3], mri::golden_angle(9, 6)?);
    let samples = Phantom::new(&shape, 2)?.samples::<f32>(&k)? + matrix(2, k.len(), 1);
    let maps = |ranks: &Ranks| {
        let own = samples.slice_axis(Axis(0), ranks.share(2).into());
        let estimator = MapEstimator::new(&shape, &k).crop(0.0).ranks(ranks);
        (estimator.estimate(&DeviceArray::from_host(&Device::cpu(), &own)?)?).to_host()
    };
    let (plain, shared) = (maps(&Ranks::single())?, Ranks::run_threads(7, maps)?);
    let shared = Vec::from_iter(shared.iter().map(|maps| maps.view()));
    assert!(norm(&widen(&plain)) > 1.0);
    assert_close(&concatenate(Axis(0), &shared).unwrap(), &plain, 1e-5, "7");
    Ok(())
}

#[test]
fn a_sweep_of_reconstructions_across_ranks_equals_the_plain_ones() -> Result<()> {
    for device in devices() {
        for &case in cases(device) {
            let scan = Scan::new(case, 7)?;
            let plain = scan.run(&Ranks::single(), &Device::cpu())?;
            // The last has more ranks than coils, and the one before it a limit as well.
            let setups = [(2, u64::MAX), (3, 4_000_000), (9, u64::MAX)];
            for (count, limit) in setups
                .into_iter()
                .take(if is_emulated(device) { 1 } else { 3 })
            {
                let images = Ranks::run_threads(count, |ranks| {
                    let limited = device.with_memory_limit(limit);
                    let result = on_two_threads(|| scan.run(ranks, &limited))?;
                    if let Some(maps) = result.maps()? {
                        let all = plain.maps()?.unwrap();
                        let own = all.slice_axis(Axis(0), ranks.share(7).into());
                        assert_close(&maps, &own, PIPELINE_TOLERANCE, (case, ranks, device));
                    }
                    Result::Ok(result.into_image())
                })?;
                assert!(images.iter().all(|image| *image == images[0]));
                assert_close(
                    &images[0],
                    plain.image(),
                    PIPELINE_TOLERANCE,
                    (case, count, device),
                );
            }
        }
    }
    Ok(())
}

#[test]
fn one_ranks_callback_or_bad_sample_stops_all() -> Result<()> {
    let mut scan = Scan::new(Case::GivenMaps, 2)?;
    let stops = Ranks::run_threads(2, |ranks| {
        let job = Reconstruction::new(&SHAPE, &scan.k).ranks(ranks);
        let mut job = job.callback(|progress| match (ranks.rank(), progress.iteration) {
            (1, 2) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        let result = job.run(&scan.samples.row(ranks.rank()), &Device::cpu())?;
        Result::Ok(
            result
                .report()
                .map(|report| (report.stop(), report.iterations())),
        )
    })?;
    assert_eq!(stops, [Some((Stop::Cancelled, 2)); 2]);
    scan.samples[[1, 5]] = f32::NAN.into();
    let result = Ranks::run_threads(2, |ranks| scan.run(ranks, &Device::cpu()));
    assert!(matches!(
        result,
        Err(Error::InvalidArgument {
            argument: "samples",
            ..
        })
    ));
    Ok(())
}
