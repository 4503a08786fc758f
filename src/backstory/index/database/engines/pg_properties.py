"""PostgreSQL queries for table properties. Each returns rows of table OID, member name and text."""

from backstory.index.database.model import PropertyKind

# A column's type may be the enum, or an array or domain over it, in either order.
_COLUMN_TYPES = """
FROM pg_catalog.pg_attribute a
JOIN pg_catalog.pg_type t ON t.oid = a.atttypid AND t.oid >= 16384
LEFT JOIN pg_catalog.pg_type b ON b.oid = COALESCE(NULLIF(t.typbasetype, 0), t.typelem)"""
_IS_SELECTED_COLUMN = "a.attrelid {tables} AND a.attnum > 0 AND NOT a.attisdropped"

_ENUMS = f"""
SELECT a.attrelid, a.attname,
    pg_catalog.string_agg(pg_catalog.quote_literal(e.enumlabel), ', ' ORDER BY e.enumsortorder)
{_COLUMN_TYPES}
JOIN pg_catalog.pg_enum e
    ON e.enumtypid = COALESCE(NULLIF(b.typbasetype, 0), NULLIF(b.typelem, 0), b.oid, t.oid)
WHERE {_IS_SELECTED_COLUMN} GROUP BY 1, 2"""

_DOMAIN_CHECKS = f"""
SELECT a.attrelid, a.attname, pg_catalog.pg_get_constraintdef(k.oid, true)
{_COLUMN_TYPES}
JOIN pg_catalog.pg_constraint k ON k.contypid IN (t.oid, b.oid) AND k.contype = 'c'
WHERE {_IS_SELECTED_COLUMN}"""

_COLLATIONS = f"""
SELECT a.attrelid, a.attname, c.collname::text
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_collation c ON c.oid = a.attcollation
JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
WHERE {_IS_SELECTED_COLUMN} AND a.attcollation <> t.typcollation"""

_COLUMN_OPTIONS = f"""
SELECT a.attrelid, a.attname, 'VIRTUAL'::text
FROM pg_catalog.pg_attribute a WHERE {_IS_SELECTED_COLUMN} AND a.attgenerated = 'v'"""

_POLICIES = """
SELECT p.polrelid, p.polname, pg_catalog.concat_ws(' ',
    CASE WHEN NOT p.polpermissive THEN 'AS RESTRICTIVE' END,
    'FOR ' || CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
        WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
    'TO ' || (SELECT pg_catalog.string_agg(r.rolname, ', ' ORDER BY r.rolname)
        FROM pg_catalog.pg_roles r WHERE r.oid = ANY (p.polroles)),
    'USING (' || pg_catalog.pg_get_expr(p.polqual, p.polrelid, true) || ')',
    'WITH CHECK (' || pg_catalog.pg_get_expr(p.polwithcheck, p.polrelid, true) || ')')
FROM pg_catalog.pg_policy p WHERE p.polrelid {tables}"""

_TABLE_OPTIONS = """
SELECT c.oid, NULL, pg_catalog.concat_ws(', ',
    CASE WHEN c.relrowsecurity THEN 'ROW LEVEL SECURITY' END,
    CASE WHEN c.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END,
    CASE WHEN c.relpersistence = 'u' THEN 'UNLOGGED' END)
FROM pg_catalog.pg_class c
WHERE c.oid {tables} AND (c.relrowsecurity OR c.relforcerowsecurity OR c.relpersistence = 'u')"""

# NOT ENFORCED implies NOT VALID, and WITHOUT OVERLAPS has exclusion operators.
_CONSTRAINTS = """
SELECT k.conrelid, k.conname, pg_catalog.pg_get_constraintdef(k.oid, true)
FROM pg_catalog.pg_constraint k WHERE k.conrelid {tables} AND k.contype <> 't'
    AND (k.condeferrable OR NOT k.convalidated OR k.conexclop IS NOT NULL OR k.confmatchtype = 'f'"""

# Options 1 and 2 are DESC NULLS LAST and ASC NULLS FIRST. Collation 100 is the default.
_INDEXES = """
SELECT i.indrelid, c.relname, pg_catalog.pg_get_indexdef(i.indexrelid, 0, true)
FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
WHERE i.indrelid {tables} AND (i.indoption::text ~ '[12]' OR i.indcollation::text !~ '^((0|100)( |$))*$'
    OR i.indclass::pg_catalog.oid[] && ARRAY(
        SELECT o.oid FROM pg_catalog.pg_opclass o WHERE NOT o.opcdefault)"""


def get_property_queries(server_version: int) -> dict[str, PropertyKind]:
    has_version_15 = server_version >= 150000
    return {
        _ENUMS: PropertyKind.ENUM_VALUES,
        _DOMAIN_CHECKS: PropertyKind.DOMAIN_CHECK,
        _COLLATIONS: PropertyKind.COLLATION,
        _COLUMN_OPTIONS: PropertyKind.COLUMN_OPTION,
        _POLICIES: PropertyKind.POLICY,
        _TABLE_OPTIONS: PropertyKind.TABLE_OPTION,
        _CONSTRAINTS
        + (" OR k.confdelsetcols IS NOT NULL)" if has_version_15 else ")"): PropertyKind.CONSTRAINT,
        _INDEXES + (" OR i.indnullsnotdistinct)" if has_version_15 else ")"): PropertyKind.INDEX_OPTION,
    }
