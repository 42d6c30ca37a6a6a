-- The fleet's tables as version 1 made them. Every later release must read them, so this file never changes.
CREATE SCHEMA asyncengine_fleet;
CREATE TABLE asyncengine_fleet.version AS SELECT 1 AS version;
CREATE TABLE asyncengine_fleet.runs (
    id text PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    workspace text NOT NULL,
    batch text,
    submitted timestamptz NOT NULL DEFAULT now(),
    phase text NOT NULL DEFAULT 'queued',
    cancelling boolean NOT NULL DEFAULT false,
    plan text,
    done integer NOT NULL DEFAULT 0,
    total integer NOT NULL DEFAULT 0,
    in_doubt jsonb NOT NULL DEFAULT '{}',
    messages jsonb NOT NULL DEFAULT '[]',
    step integer NOT NULL DEFAULT 0,
    attempt integer NOT NULL DEFAULT 0,
    outcome jsonb);
CREATE INDEX ON asyncengine_fleet.runs (batch) WHERE batch IS NOT NULL;
CREATE TABLE asyncengine_fleet.plans (
    id text PRIMARY KEY,
    run text NOT NULL REFERENCES asyncengine_fleet.runs ON DELETE CASCADE,
    rendered text NOT NULL,
    data bytea,
    begun boolean NOT NULL DEFAULT false);
CREATE INDEX ON asyncengine_fleet.plans (run);
CREATE TABLE asyncengine_fleet.decisions (
    id text PRIMARY KEY,
    run text NOT NULL REFERENCES asyncengine_fleet.runs ON DELETE CASCADE,
    plan text,
    address text NOT NULL,
    action text NOT NULL,
    done boolean NOT NULL,
    import_id text,
    used boolean NOT NULL DEFAULT false);
CREATE INDEX ON asyncengine_fleet.decisions (run);

INSERT INTO asyncengine_fleet.runs
    (id, workspace, batch, phase, plan, done, total, in_doubt, messages, step, attempt, outcome)
VALUES ('run-1', 'shop', 'batch-1', 'in-doubt', 'plan-1', 1, 3, '{"disk_thing.b": "create"}', '["A warning"]',
    2, 2, '{"phase": "in-doubt", "plan": null, "in_doubt": {"disk_thing.b": "create"}}');
INSERT INTO asyncengine_fleet.plans VALUES ('plan-1', 'run-1', 'The diff', 'saved', true);
INSERT INTO asyncengine_fleet.decisions
VALUES ('decision-1', 'run-1', NULL, 'disk_thing.b', 'create', true, 'i-1', false);
