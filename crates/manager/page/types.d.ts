// What the API answers, as far as the page uses it. openapi.json is the reference.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "info" | "idle";
type Point = [millis: number, level: number, rate: number];

interface Message { message: string; fix?: string | null; level?: string }
interface Session { user: string; is_admin: boolean; has_capture: boolean; proof: string | null; instance: string; version: string }
interface Problem extends Message { kind: "source" | "stream" | "sink" | "site"; name: string | null; remedy: string | null }
interface Source { name: string; engine: string; location: string; state: string; log_bytes: number; held_bytes: number | null }
interface Parameter { name: string; value: string; range: string; is_default: boolean }
interface Stream {
  name: string; source: string; state: string; allowed: string[]; connect_user: string | null; sink: string | null;
  created: string; lag_seconds: number; retained_bytes: number; sent_events: number; is_snapshotting: boolean;
  filter: { tables: number; schemas: number } | null; parameters: Parameter[]; error: Message | null;
}
interface Sink { name: string; stream: string; state: string; destination: string; parked: number }
interface Site {
  name: string; can_sync: boolean; can_open_parent: boolean; error: Message | null;
  facts: { id: number; tree: string; is_central: boolean; membership: string; tables: number; engine: string; location: string } | null;
}
interface TreeNode {
  tree: string; id: number; parent: number | null; name: string | null; pending: number; last_contact: string | null;
  is_silent: boolean; parked: number; open_conflicts: number; schema_version: number | null;
}
interface Overview { time: string; problems: Problem[]; sources: Source[]; streams: Stream[]; sinks: Sink[]; sites: Site[]; tree: TreeNode[] }
interface Series { kind: string; name: string; points: Point[] }
interface FilterEntry { schema: string; table: string | null }
interface Cell { name: string; value: string | null }
interface Pair { name: string; left?: string | null; right?: string | null; differs: boolean }
interface PeekedChange { position: string; time: string; op: string; schema: string | null; table: string | null; sql: string | null; key: Cell[]; columns: Pair[] }
interface SiteTable { name: string; key: string[]; journal: string; direction: string; route_by: string | null; own_triggers: boolean; policy: string; counters: string[] }
interface SiteTables { tables: SiteTable[]; others: string[]; journals: { name: string; changes_table: string; ledger_table: string }[] }
interface Imported { received: number; conflicts: number; parked: number }
interface Comparison { table: string; differing: number; repaired: number; problem: string | null; examples: { key: string; kind: string; columns: string[] }[] }
interface JobResult {
  findings?: Message[]; down: Imported; up: Imported; parked_at_parent: number; parked_at_child: number; archived: number;
  kept: number; moved: number; purged: number; schema_version: number; equal: boolean; tables_compared: number;
  rows_compared: number; tables_differing: number; tables: Comparison[];
}
interface Job { id: number; action: string; site: string; user: string; started: string; ended: string | null; progress: [number, number] | null; result: JobResult | null; error: Message | null }
interface JournalChange { id: string; table: string; replid: string; key: string[] | null; op: string; time: string; author: number; from: number; kept_in: string; sent_to: number[]; superseded_for: number[] }
interface Holder { id: number; state: string }
interface RowHistory { site: number; row: Cell[] | null; changes: JournalChange[]; has_more: boolean; neighbours: Holder[]; copies: Holder[] }
interface Conflict {
  id: number; table: string; replid: string; key: string[] | null; kind: string; status: string; reason: string; found: string;
  winner_site: number; loser_site: number; has_row: boolean; loser_is_delete: boolean; columns: Pair[]; fingerprint: string;
}
interface AuditEntry { id: number; time: string; user: string; action: string; target: string; detail: string; error: string | null }

/** One page. `render` is called after each poll, and whenever the page asks for it. */
interface View {
  title: string;
  render(): Child;
  /** Runs with each poll. */
  poll?(): Promise<void>;
  isLive?(): boolean;
}
