//! What every request cost. It outlives deleted tasks, and is shared by all processes so that a daily cap holds.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use tiller_config::Managed;
use tiller_protocol::{Usage, UsageRow};

use crate::{At, Result, Store, database};

const MIGRATIONS: &[&str] = &[
    "CREATE TABLE requests (
    id          INTEGER PRIMARY KEY,
    task        TEXT NOT NULL,
    day         TEXT NOT NULL,
    folder      TEXT NOT NULL,
    model       TEXT NOT NULL,
    cost        REAL,
    input       INTEGER NOT NULL DEFAULT 0,
    cache_read  INTEGER NOT NULL DEFAULT 0,
    cache_write INTEGER NOT NULL DEFAULT 0,
    output      INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX requests_by_day ON requests (day, cost);
CREATE INDEX requests_by_task ON requests (task, cost)",
    "CREATE TABLE charges (pool TEXT NOT NULL, request INTEGER NOT NULL, PRIMARY KEY (pool, request)) WITHOUT ROWID",
    "ALTER TABLE requests ADD COLUMN person TEXT",
];

pub struct Ledger {
    db: Connection,
    path: PathBuf,
}

/// Whom a request is charged to.
pub struct Spender<'a> {
    pub task: &'a str,
    pub folder: &'a Path,
    pub model: &'a str,
    pub person: Option<&'a str>,
    /// The shared budgets that it counts against.
    pub pools: &'a [&'a str],
}

/// A request that is booked at the most it can cost. If its process dies, that is what it stays at.
#[must_use]
pub struct Reservation(i64);

impl Store {
    pub fn ledger(&self) -> Result<Ledger> {
        let path = self.ledger_dir()?.join("spend.db");
        Ok(Ledger { db: database::open(&path, MIGRATIONS)?, path })
    }

    /// Under a managed daily cap all of a user's data folders share one ledger, or each would have a cap of its own.
    fn ledger_dir(&self) -> Result<PathBuf> {
        if Managed::load()?.daily_budget().is_none() {
            return Ok(self.dir.clone());
        }
        let why = "the managed policy has a daily budget, and there is no home folder to count it in";
        Ok(std::env::home_dir().ok_or(tiller_config::Error::Forbidden(why.into()))?.join(".tiller"))
    }
}

/// A look at the ledger during which no other process can book anything.
pub struct Booking<'a> {
    change: Transaction<'a>,
    path: &'a Path,
}

#[derive(Clone, Copy)]
pub struct Spent {
    pub dollars: f64,
    /// Requests whose price is unknown.
    pub unpriced: u32,
}

impl Booking<'_> {
    pub fn spent_by(&self, task: &str) -> Result<Spent> {
        let sql = "SELECT total(cost), count(*) - count(cost) FROM requests WHERE task = ?";
        let mut select = self.change.prepare_cached(sql).at(self.path)?;
        select.query_row([task], |row| Ok(Spent { dollars: row.get(0)?, unpriced: row.get(1)? })).at(self.path)
    }

    pub fn spent_today(&self) -> Result<f64> {
        let sql = "SELECT total(cost) FROM requests WHERE day = date('now', 'localtime')";
        self.change.query_row(sql, [], |row| row.get(0)).at(self.path)
    }

    pub fn spent_from(&self, pool: &str, only_today: bool) -> Result<f64> {
        // The bound on `request` spares a daily pool a walk through its past.
        let sql = "SELECT total(cost) FROM charges JOIN requests ON id = request
            WHERE pool = ?1 AND (NOT ?2 OR day = date('now', 'localtime'))
              AND request >= iif(?2, (SELECT min(id) FROM requests WHERE day = date('now', 'localtime')), 0)";
        self.change.query_row(sql, params![pool, only_today], |row| row.get(0)).at(self.path)
    }

    /// Books a request at the most that it can cost, if that is known.
    pub fn reserve(self, spender: &Spender, most: Option<f64>) -> Result<Reservation> {
        let sql = "INSERT INTO requests (task, day, folder, model, cost, person)
            VALUES (?, date('now', 'localtime'), ?, ?, ?, ?)";
        let row = params![spender.task, spender.folder.to_string_lossy(), spender.model, most, spender.person];
        let id = self.change.prepare_cached(sql).and_then(|mut insert| insert.insert(row)).at(self.path)?;
        for pool in spender.pools {
            self.change.execute("INSERT OR IGNORE INTO charges VALUES (?, ?)", params![pool, id]).at(self.path)?;
        }
        self.change.commit().at(self.path).map(|()| Reservation(id))
    }
}

impl Ledger {
    pub fn begin(&mut self) -> Result<Booking<'_>> {
        let change = self.db.transaction_with_behavior(TransactionBehavior::Immediate).at(&self.path)?;
        Ok(Booking { change, path: &self.path })
    }

    /// Replaces a reservation with what the request really used.
    pub fn settle(&self, Reservation(id): Reservation, used: &Usage) -> Result<()> {
        let sql = "UPDATE requests SET cost = ?, input = ?, cache_read = ?, cache_write = ?, output = ? WHERE id = ?";
        let [input, read, write, output] =
            [used.input_tokens, used.cache_read_tokens, used.cache_write_tokens, used.output_tokens].map(|n| n as i64);
        let row = params![used.cost, input, read, write, output, id];
        self.db.prepare_cached(sql).and_then(|mut update| update.execute(row)).at(&self.path).map(drop)
    }

    pub fn report(&self, days: u32) -> Result<Vec<UsageRow>> {
        let sql = "SELECT day, folder, model, count(*), total(input), total(cache_read), total(cache_write),
                total(output), CASE WHEN count(cost) = count(*) THEN sum(cost) END, person
            FROM requests WHERE day > coalesce(date('now', 'localtime', -? || ' days'), '')
            GROUP BY day, folder, model, person ORDER BY day DESC, folder, model, person";
        let mut select = self.db.prepare(sql).at(&self.path)?;
        let rows = select.query_map([days], |row| {
            let count = |column: usize| row.get::<_, f64>(column).map(|count| count as u64);
            let usage = Usage {
                input_tokens: count(4)?,
                cache_read_tokens: count(5)?,
                cache_write_tokens: count(6)?,
                output_tokens: count(7)?,
                cost: row.get(8)?,
            };
            let folder = row.get::<_, String>(1)?.into();
            Ok(UsageRow {
                day: row.get(0)?,
                folder,
                model: row.get(2)?,
                person: row.get(9)?,
                requests: count(3)?,
                usage,
            })
        });
        rows.and_then(Iterator::collect).at(&self.path)
    }
}
