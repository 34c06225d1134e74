(SELECT CASE WHEN bool_and({is_sent}) THEN array_agg(a.attname ORDER BY k.place) END
 FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place), pg_attribute a
 WHERE i.indrelid = {table}.oid AND i.indisvalid AND i.indimmediate AND k.place <= i.indnkeyatts
   AND CASE {table}.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
   AND a.attrelid = i.indrelid AND a.attnum = k.attnum)
