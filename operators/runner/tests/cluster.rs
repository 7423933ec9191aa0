//! Several processes' parts of a run, played by threads over loopback sockets.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use swathflow_runner::{Attempt, Cluster, Config, Joining, Quorum, Start, Timeouts};
use swathflow_tiles::timely::dataflow::operators::{Exchange, ToStream};
use swathflow_tiles::{
    ErrorKind, Flow, FlowControl, Grid, Result, Shape, Status, Window, Work, bail,
};

fn configs(processes: usize) -> Vec<Config> {
    let listeners: Vec<_> =
        (0..processes).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    let addresses: Vec<_> =
        listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect();
    let config = |process| Config {
        workers: 2,
        start: Start::ByHand {
            process,
            addresses: addresses.clone(),
            secret: Some("shared".into()),
        },
        timeouts: Timeouts::DEFAULT,
    };
    (0..processes).map(config).collect()
}

fn play<R: Send>(
    configs: &[Config],
    seconds: u64,
    part: impl Fn(Cluster) -> Result<R> + Sync,
) -> Vec<Result<R>> {
    std::thread::scope(|threads| {
        let timeouts =
            Timeouts { join: Duration::from_secs(seconds), silence: Duration::from_secs(seconds) };
        let part = &part;
        let play = move |config: &Config| {
            part(Cluster::join(&Config { timeouts, ..config.clone() }, &Status::default())?)
        };
        let parts: Vec<_> =
            configs.iter().map(|config| threads.spawn(move || play(config))).collect();
        parts.into_iter().map(|part| part.join().unwrap()).collect()
    })
}

fn messages<R>(outcomes: Vec<Result<R>>) -> Vec<String> {
    let errors = outcomes.into_iter().map(|outcome| outcome.err().expect("every process fails"));
    errors.map(|error| error.to_string()).collect()
}

#[test]
fn runs_one_dataflow_after_another_and_adds_up_totals() {
    let sums = play(&configs(3), 30, |cluster| {
        let run = || {
            cluster.run(
                |scope, status| {
                    status.count("workers", 1 + scope.index() as u64);
                    [scope.index()].to_stream(scope).exchange(|_| 0)
                },
                || Ok(()),
            )
        };
        let (_, finished) = (run()?, run()?);
        Ok((finished.records.iter().sum::<usize>(), finished.totals["workers"]))
    });
    assert_eq!(sums, [Ok((15, 21)), Ok((0, 21)), Ok((0, 21))]);
}

#[test]
fn a_process_that_ends_first_does_not_fail_those_that_await_the_last_value() {
    // Long enough that the first can leave while it is written out for the last.
    let value = vec![7u8; 100_000];
    for _ in 0..5 {
        let lengths =
            play(&configs(8), 30, |cluster| Ok(cluster.share(|| Ok(value.clone()))?.len()));
        assert_eq!(lengths, vec![Ok(value.len()); 8]);
    }
}

#[test]
fn an_error_or_a_panic_on_any_worker_ends_every_process_with_that_cause() {
    for (culprit, panics) in [(0, false), (1, true), (3, false), (4, true), (5, true)] {
        let outcomes = play(&configs(3), 30, |cluster| {
            let finished = cluster.run(
                move |scope, status| {
                    // The others wait at a gate for the tile that is lost.
                    let grid = Grid::new(Shape::new(600, 1), Shape::square(1));
                    let (flow, index) = (Flow::new(&grid, status), scope.index());
                    let rects: Vec<_> =
                        grid.owned_by(index, scope.peers()).map(|id| grid.rect(id)).collect();
                    let worked =
                        rects.to_stream(scope).admit(&flow).work("Work", status, move |rect| {
                            match rect.top > 100 && index == culprit {
                                true if panics => panic!("the real cause"),
                                true => bail!("the real cause"),
                                false => Ok(rect),
                            }
                        });
                    worked.report(&flow, &Window::new(&grid, &grid, 8, |rect| rect), 1)
                },
                || Ok(()),
            );
            finished.map(drop)
        });
        let messages = messages(outcomes);
        assert!(messages.iter().all(|message| message.ends_with("the real cause")), "{messages:?}");
    }
}

#[test]
fn a_process_that_leaves_is_named() {
    let outcomes = play(&configs(3), 30, |cluster| {
        if cluster.process() == 2 { bail!("process 2 leaves") } else { cluster.gather(()) }
    });
    assert!(messages(outcomes).iter().all(|message| message.starts_with("process 2 ")));
}

#[test]
fn processes_may_differ_in_workers() {
    let mut configs = configs(2);
    configs[1].workers = 3;
    let counts = play(&configs, 30, |cluster| {
        let output = cluster.run(|scope, _| [scope.peers()].to_stream(scope), || Ok(()))?;
        Ok((cluster.own_workers(), output.records))
    });
    assert_eq!(counts, [Ok((2, vec![6; 3])), Ok((3, vec![6; 3]))]);
}

/// Joins as the process of `config` does after a loss, in run 7 if it has been in an attempt of that `number`.
fn rejoin(config: &Config, number: Option<u32>) -> Result<Cluster> {
    let earlier = number.map(|number| Attempt { run: 7, number });
    let timeouts = Timeouts { join: Duration::from_secs(1), ..config.timeouts };
    let terms = Joining { earlier, quorum: Quorum::Survivors };
    Cluster::join_on(terms, &Config { timeouts, ..config.clone() }, &Status::default())
}

/// Has the processes of some ranks rejoin, each after its own last attempt, and then play their `part`.
fn replay<R: Send>(
    configs: &[Config],
    survivors: &[(usize, Option<u32>)],
    part: impl Fn(Cluster) -> Result<R> + Sync,
) -> Vec<Result<R>> {
    let play = &|&(rank, number): &(usize, _)| part(rejoin(&configs[rank], number)?);
    std::thread::scope(|threads| {
        let parts = Vec::from_iter(survivors.iter().map(|it| threads.spawn(move || play(it))));
        parts.into_iter().map(|part| part.join().unwrap()).collect()
    })
}

#[test]
fn the_lowest_survivor_leads_a_later_attempt_and_turns_latecomers_away() {
    let configs = configs(5);
    let outcomes = replay(&configs, &[(1, Some(0)), (2, None), (4, Some(3))], |cluster| {
        assert_eq!(cluster.attempt(), Attempt { run: 7, number: 4 });
        assert_eq!((cluster.ranks(), cluster.left_out().len()), (&[1, 2, 4][..], 2));
        let late = cluster.share(|| {
            Ok(messages(Vec::from([0, 3].map(|rank| rejoin(&configs[rank], Some(0))))))
        })?;
        assert!(late.iter().all(|message| message.contains("has gone on without")), "{late:?}");
        let service = cluster.serve(|process, ()| process)?;
        let own = service.call(())?;
        let sent = cluster.run(|scope, _| [()].to_stream(scope).exchange(|_| 0), || Ok(()))?;
        let differs = cluster.agree("it", &(own / 2).to_string()).unwrap_err();
        assert_eq!(differs.to_string(), "it differs: process 1 has 0, and process 4 has 1");
        Ok((own, sent.records.len()))
    });
    assert_eq!(outcomes, [Ok((0, 6)), Ok((1, 0)), Ok((2, 0))]);
}

#[test]
fn a_run_that_never_began_needs_more_than_half_of_its_processes() {
    let count = |cluster: Cluster| Ok(cluster.processes());
    assert_eq!(replay(&configs(3), &[(1, None), (2, None)], count), [Ok(2), Ok(2)]);
    let messages = messages(replay(&configs(4), &[(0, None), (2, None)], count));
    assert!(messages.iter().all(|message| message.contains("more than half")), "{messages:?}");
}

#[test]
fn one_of_two_survivors_that_cannot_reach_each_other_is_left_out() {
    for cut in [[0, 2], [1, 2]] {
        let mut configs = configs(4);
        for [from, to] in [cut, [cut[1], cut[0]]] {
            let Start::ByHand { addresses, .. } = &mut configs[from].start else { unreachable!() };
            addresses[to] = addresses[3].clone();
        }
        let outcomes = replay(&configs, &[0, 1, 2].map(|rank| (rank, Some(0))), |cluster| {
            cluster.run(|scope, _| [()].to_stream(scope), || Ok(()))?;
            // The one that is left out may still be on its way to a process that does not lead.
            std::thread::sleep(Duration::from_millis(500));
            Ok(cluster.processes())
        });
        let (members, others): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert_eq!(members, [Ok(2), Ok(2)], "{others:?}");
        assert!(messages(others)[0].contains("has gone on without"));
    }
}

#[test]
fn another_secret_is_refused_and_the_missing_process_is_named() {
    let mut configs = configs(3);
    let Start::ByHand { secret, .. } = &mut configs[2].start else { unreachable!() };
    *secret = None;
    let messages = messages(play(&configs, 1, |_| Ok(())));
    assert!(messages.iter().all(|message| message.ends_with("another SWATHFLOW_SECRET")));
    let is_named =
        |message: &String| message.starts_with("process 2 at") && message.contains("did not join");
    assert!(messages[..2].iter().all(is_named), "{messages:?}");
}

#[test]
fn host_files_in_another_order_are_refused() {
    let mut configs = configs(3);
    let Start::ByHand { addresses, .. } = &mut configs[2].start else { unreachable!() };
    addresses[1] = addresses[0].clone();
    let messages = messages(play(&configs, 30, |cluster| {
        cluster.run(|scope, _| [()].to_stream(scope), || Ok(()))
    }));
    assert!(messages.iter().all(|message| message.ends_with("in another order")), "{messages:?}");
}

#[test]
fn a_process_that_is_busy_for_longer_than_the_timeouts_is_not_lost() {
    let outcomes = play(&configs(2), 2, |cluster| {
        std::thread::sleep(Duration::from_secs(3 * cluster.process() as u64));
        let finished = cluster
            .run(|scope, _| [vec![0u8; 100_000]].to_stream(scope).exchange(|_| 0), || Ok(()))?;
        let usage = cluster.usage();
        let sent = Vec::from_iter(usage.bytes_received.iter().map(|bytes| bytes / 100_000));
        Ok((finished.records.len(), usage.worker_seconds.len(), sent))
    });
    assert_eq!(outcomes, [Ok((4, 4, vec![2, 0])), Ok((0, 4, vec![2, 0]))]);
}

#[test]
fn stray_clients_disturb_nothing() {
    let configs = configs(2);
    let Start::ByHand { addresses, .. } = &configs[0].start else { unreachable!() };
    let (first, second) = std::thread::scope(|threads| {
        let first = threads.spawn(|| play(&configs[..1], 30, |cluster| cluster.gather(0)));
        let connect = || {
            (0..3000).find_map(|_| {
                TcpStream::connect(&addresses[0])
                    .map_err(|_| std::thread::sleep(Duration::from_millis(10)))
                    .ok()
            })
        };
        let (_silent, mut noisy) = (connect().unwrap(), connect().unwrap());
        noisy.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        let second = play(&configs[1..], 30, |cluster| cluster.gather(1));
        (first.join().unwrap(), second)
    });
    assert_eq!([first, second].concat(), [Ok(vec![0, 1]), Ok(vec![0, 1])]);
}

#[test]
fn listening_beyond_loopback_needs_a_secret() {
    let start = Start::ByHand { process: 0, addresses: vec!["0.0.0.0:0".into(); 2], secret: None };
    let outcomes =
        play(&[Config { workers: 1, start, timeouts: Timeouts::DEFAULT }], 1, |_| Ok(()));
    assert!(
        matches!(&outcomes[0], Err(error) if *error.kind() == ErrorKind::Usage && error.to_string().contains("SWATHFLOW_SECRET"))
    );
}
