//! Real files, through `hdf5-metno`'s own calls and ours. `./dev test` sets the plugin path.
#![forbid(unsafe_code)]

use std::thread;

use h5zwasm_metno::{Axis, ErrorKind, Region, Writer, filter, read, write};
use hdf5_metno::{Dataset, File};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

const COLUMNS: usize = 1000;

fn rows(count: usize) -> Vec<i32> {
    (0..count * COLUMNS).map(|at| at as i32 / 7).collect()
}

/// Lets `fill` write to a new dataset, and then returns the values of the reopened file.
fn after_reopening(count: usize, fill: impl FnOnce(&Dataset) -> Outcome) -> Vec<i32> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.h5");
    let builder = File::create(&path).unwrap().new_dataset::<i32>();
    let builder = builder.chunk((8, 300)).set_filters(&[filter("shuffle|zstd").unwrap()]);
    fill(&builder.shape((count.., COLUMNS)).create("data").unwrap()).unwrap();

    let dataset = File::open(&path).unwrap().dataset("data").unwrap();
    assert!(dataset.storage_size() < dataset.size() as u64);
    let values = dataset.read_raw().unwrap();
    let all = Region::whole(&[dataset.shape()[0] as u64, COLUMNS as u64]);
    assert_eq!(read::<i32>(&dataset, &all).unwrap(), values);
    values
}

#[test]
fn ordinary_and_direct_writes_mix() {
    let column = Region(vec![Axis::range(0, 20), Axis::range(5, 1)]);
    let back = after_reopening(20, |dataset| {
        dataset.write_raw(&rows(20))?;
        Ok(write(dataset, &column, &[-1.0_f64; 20])?)
    });
    let mut expected = rows(20);
    expected.iter_mut().skip(5).step_by(COLUMNS).for_each(|value| *value = -1);
    assert_eq!(back, expected);
}

#[test]
fn writers_on_several_threads_finish_when_dropped() {
    let append = |dataset: &Dataset| -> Outcome {
        let mut writer = Writer::new(dataset)?;
        rows(50).chunks(COLUMNS).try_for_each(|row| writer.append(1, row))?;
        Ok(writer.flush()?)
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(after_reopening(0, append), rows(50)));
        }
    });
}

#[test]
fn mistakes_are_errors() {
    assert!(filter("zstd(levl=3)").unwrap_err().to_string().contains("levl"));
    let back = after_reopening(20, |dataset| {
        dataset.write_raw(&rows(20))?;
        let errors = [
            read::<i32>(dataset, &Region::whole(&[u64::MAX, u64::MAX])).unwrap_err(),
            read::<i32>(dataset, &Region::whole(&[20])).unwrap_err(),
            write(dataset, &Region::whole(&[2, 2]), &[0; 3]).unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.kind() == ErrorKind::Invalid), "{errors:?}");
        Ok(())
    });
    assert_eq!(back, rows(20));
}

#[test]
fn a_count_whose_bytes_overflow_is_refused() -> Outcome {
    let folder = tempfile::tempdir()?;
    let builder = File::create(folder.path().join("a.h5"))?.new_dataset::<u8>();
    let dataset = builder.chunk(99).set_filters(&[filter("lz4")?]).shape(0..).create("data")?;
    let error = Writer::<f64>::new(&dataset)?.append(1 << 61, &[]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    Ok(())
}
