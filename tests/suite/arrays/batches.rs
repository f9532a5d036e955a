//! Operations between one array and a batch of them.

use super::*;

test_every_type!(populate_and_aggregate, root_sum_of_squares);
test_every_type!(factors: distribute_and_merge);

fn populate_and_aggregate<E: Number>(device: &Device) -> Result<()> {
    for shape in SHAPES {
        let batch_shape = [&[2, 3], shape].concat();
        let (x, host_x) = sample::<E>(device, shape, 1)?;
        let mut copies = stale(device, &batch_shape)?;
        copies.assign_populated(&x)?;
        assert_eq!(exact(&copies), host_x.broadcast(&batch_shape[..]).unwrap());

        let (batch, host_batch) = sample::<E>(device, &batch_shape, 2)?;
        let sum = host_batch.sum_axis(Axis(0)).sum_axis(Axis(0));
        let mut y = stale(device, shape)?;
        y.assign_batch_sum(&batch)?;
        assert_matches(&y, &sum);
        y.assign_batch_mean(&batch)?;
        assert_matches(&y, &(sum / 6.0));
        y.assign_batch_sum(&stale(device, &[&[0], shape].concat())?)?;
        assert_eq!(exact(&y), ArrayD::zeros(shape));

        let (populate, sum) = (DeviceArray::assign_populated, DeviceArray::assign_batch_sum);
        assert_adjoint::<E>(device, [shape, &batch_shape], populate, sum)?;
    }
    Ok(())
}

fn root_sum_of_squares<E: Number<Real: Number>>(device: &Device) -> Result<()> {
    for (shape, entries) in SHAPES.into_iter().flat_map(|s| [(s, 0), (s, 5)]) {
        let (batch, host) = sample::<E>(device, &[&[entries], shape].concat(), 1)?;
        let mut y = stale(device, shape)?;
        y.assign_root_sum_of_squares(&batch)?;
        let squares = host.mapv(|x| x.norm_sqr()).sum_axis(Axis(0));
        assert_matches::<E::Real>(&y, &squares.mapv(|sum| sum.sqrt().into()));
    }
    Ok(())
}

fn distribute_and_merge<E: Number, F: Number + Factor<E>>(device: &Device) -> Result<()> {
    for (shape, coils) in SHAPES.into_iter().flat_map(|s| [(s, 0), (s, 1), (s, 3)]) {
        let coil_shape = [&[coils], shape].concat();
        let (maps, host_maps) = sample::<F>(device, &coil_shape, 1)?;
        let (mut image, host_image) = sample::<E>(device, shape, 2)?;
        let mut seen = stale(device, &coil_shape)?;
        seen.assign_distributed(&maps, &image)?;
        assert_matches(&seen, &(&host_maps * &host_image));

        let (seen, host_seen) = sample(device, &coil_shape, 3)?;
        image.assign_merged(&maps, &seen)?;
        assert_matches(
            &image,
            &(host_maps.mapv(|map| map.conj()) * host_seen).sum_axis(Axis(0)),
        );

        assert_adjoint::<E>(
            device,
            [shape, &coil_shape],
            |coils, image| coils.assign_distributed(&maps, image),
            |image, coils| image.assign_merged(&maps, coils),
        )?;
    }
    Ok(())
}
