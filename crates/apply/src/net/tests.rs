use std::collections::BTreeMap;

use rowcast_model::UnixMicros;

use super::*;

/// Rows of a key, a small value and a large one, by key.
type Stored = BTreeMap<Vec<u8>, Vec<u8>>;

fn row(key: u8, small: u32, large: Option<u32>) -> Vec<u8> {
    let texts = [key.into(), small, large.unwrap_or_default()].map(|number| number.to_string());
    let mut values = texts.each_ref().map(|text| Value::Integer(text.as_bytes()));
    values[2] = if large.is_some() { values[2] } else { Value::Absent };
    encode(values.into_iter())
}

fn key(row: &[u8]) -> Vec<u8> {
    encode(Row::new(row).take(1))
}

fn apply(stored: &mut Stored, net: Net<'_>) {
    net.deleted.iter().for_each(|row| drop(stored.remove(&key(row))));
    for (before, after) in net.patched.values().flatten() {
        let earlier = stored.remove(&key(before)).expect("the row to patch is there");
        assert_eq!(stored.insert(key(after), completed(after, &earlier).into()), None);
    }
    net.updated.iter().for_each(|row| drop(stored.insert(key(row), row.to_vec())));
    net.inserted.iter().for_each(|row| assert_eq!(stored.insert(key(row), row.to_vec()), None));
}

#[test]
fn the_net_effect_is_that_of_each_change_in_turn() {
    let mut rng = fastrand::Rng::with_seed(5);
    let (mut source, mut stored) = (BTreeMap::<u8, (u32, u32)>::new(), Stored::new());
    for _ in 0..3000 {
        let mut history = Vec::new();
        for _ in 0..rng.usize(1..20) {
            let (at, to, small, fresh) = (rng.u8(..8), rng.u8(..8), rng.u32(..), rng.u32(..));
            history.push(match source.remove(&at) {
                None => {
                    source.insert(at, (small, fresh));
                    (Op::Insert, Vec::new(), row(at, small, Some(fresh)))
                }
                Some(_) if rng.u8(..4) == 0 => (Op::Delete, row(at, 0, None), Vec::new()),
                Some((_, large)) => {
                    let to = if source.contains_key(&to) { at } else { to };
                    let sent = rng.bool().then_some(fresh);
                    source.insert(to, (small, sent.unwrap_or(large)));
                    (Op::Update, if to == at { Vec::new() } else { row(at, 0, None) }, row(to, small, sent))
                }
            });
        }
        let changes: Vec<_> = (history.iter())
            .map(|(op, before, after)| RowChange { op: *op, before, after, time: UnixMicros(0) })
            .collect();
        let mut rest = &changes[..];
        while !rest.is_empty() {
            let (net, taken) = Net::of(rest, Rules { key: &[0], has_marker: false }).unwrap();
            apply(&mut stored, net);
            rest = &rest[taken..];
        }
        let expected = source.iter().map(|(&at, &(small, large))| row(at, small, Some(large)));
        assert_eq!(stored, expected.map(|row| (key(&row), row)).collect());
    }
}
