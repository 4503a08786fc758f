"""The catalog queries that PostgreSQL and openGauss share. Each covers all tables at once.

Parameters are OIDs, never names, and every function is schema-qualified so that a user-defined function
cannot shadow it.
"""

BEGIN = "START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL statement_timeout = '{}s'"

NAMESPACES = """
SELECT n.oid, n.nspname, pg_catalog.has_schema_privilege(n.oid, 'USAGE') FROM pg_catalog.pg_namespace n"""

RELATIONS = """
SELECT c.oid, n.oid, n.nspname, c.relname, c.relkind::text
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')"""

# Each type's name as `information_schema` gives it, and whether it forbids NULL.
TYPES = """
SELECT t.oid, CASE WHEN b.typelem <> 0 AND b.typlen = -1 THEN 'array'
    WHEN n.nspname = 'pg_catalog' THEN pg_catalog.format_type(b.oid, NULL)
    ELSE 'user-defined' END, t.typnotnull
FROM pg_catalog.pg_type t
JOIN pg_catalog.pg_type b ON b.oid = CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END
JOIN pg_catalog.pg_namespace n ON n.oid = b.typnamespace
WHERE t.typrelid = 0"""

COLUMNS = """
SELECT a.attrelid, a.attnum, a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), a.atttypid,
    a.attnotnull, {origin}
FROM pg_catalog.pg_attribute a WHERE a.attrelid {tables} AND a.attnum > 0 AND NOT a.attisdropped"""

REFERENCED_COLUMNS = """
SELECT a.attrelid, a.attnum, a.attname FROM pg_catalog.pg_attribute a
WHERE a.attrelid = ANY (ARRAY(
    SELECT k.confrelid FROM pg_catalog.pg_constraint k WHERE k.contype = 'f' AND k.confrelid NOT {tables}))"""

# Passing a table OID makes the server lock the table, which is needed only for column references.
DEFAULTS = """
SELECT d.adrelid, d.adnum, pg_catalog.pg_get_expr(d.adbin,
    CASE WHEN pg_catalog.strpos(d.adbin::text, '{{VAR ') > 0 THEN d.adrelid ELSE 0::pg_catalog.oid END)
FROM pg_catalog.pg_attrdef d WHERE d.adrelid {tables} AND d.adbin IS NOT NULL"""

SEQUENCE_OWNERS = """
SELECT d.refobjid, d.refobjsubid FROM pg_catalog.pg_depend d
JOIN pg_catalog.pg_class s ON s.oid = d.objid AND s.relkind IN ('S', 'L')
WHERE d.classid = 'pg_catalog.pg_class'::pg_catalog.regclass AND d.deptype = 'a'"""

CONSTRAINTS = """
SELECT k.conrelid, k.conname, k.contype::text, k.conkey::text, k.confrelid, k.confkey::text,
    k.confupdtype::text, k.confdeltype::text,
    CASE k.contype WHEN 'c' THEN pg_catalog.pg_get_constraintdef(k.oid, true) END
FROM pg_catalog.pg_constraint k WHERE k.conrelid {tables}"""

INDEXES = """
SELECT i.indrelid, c.relname, i.indisunique, i.indisprimary, {visible}, m.amname,
    i.indkey::text, i.indoption::text, COALESCE(i.indnkeyatts, i.indnatts),
    CASE WHEN i.indexprs IS NOT NULL THEN ARRAY(
        SELECT pg_catalog.pg_get_indexdef(i.indexrelid, n, true)
        FROM pg_catalog.generate_series(1, i.indnatts::int) n) END,
    i.indpred IS NOT NULL, pg_catalog.pg_get_expr(i.indpred, i.indrelid, true)
FROM pg_catalog.pg_index i
JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
JOIN pg_catalog.pg_am m ON m.oid = c.relam
WHERE i.indrelid {tables}"""

VIEWS = """
SELECT r.ev_class, pg_catalog.pg_get_viewdef(r.ev_class, true), ARRAY(
    SELECT DISTINCT d.refobjid::bigint FROM pg_catalog.pg_depend d
    WHERE d.classid = 'pg_catalog.pg_rewrite'::pg_catalog.regclass AND d.objid = r.oid)
FROM pg_catalog.pg_rewrite r WHERE r.ev_class {relations} AND r.rulename = '_RETURN'"""

# Excludes routines owned by extensions. A standard SQL body is stored parsed and has no `prosrc`.
ROUTINES = """
SELECT p.pronamespace, p.proname, pg_catalog.pg_get_function_arguments(p.oid),
    pg_catalog.pg_get_function_result(p.oid),
    CASE WHEN pg_catalog.length(p.prosrc) > 0 THEN p.prosrc
        ELSE pg_catalog.pg_get_functiondef(p.oid)::text END
FROM pg_catalog.pg_proc p WHERE p.pronamespace {namespaces} AND NOT EXISTS (
    SELECT 1 FROM pg_catalog.pg_depend d
    WHERE d.classid = 'pg_catalog.pg_proc'::pg_catalog.regclass AND d.objid = p.oid AND d.deptype = 'e')"""

TRIGGERS = """
SELECT t.tgrelid, t.tgname, pg_catalog.pg_get_triggerdef(t.oid, true)
FROM pg_catalog.pg_trigger t WHERE NOT t.tgisinternal AND t.tgrelid {relations}"""

COMMENTS = """
SELECT d.objoid, a.attname, d.description FROM pg_catalog.pg_description d
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = d.objoid AND a.attnum = d.objsubid
WHERE d.classoid = 'pg_catalog.pg_class'::pg_catalog.regclass AND d.objoid {relations}"""
