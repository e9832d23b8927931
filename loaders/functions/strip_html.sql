-- Returns `html` as one line of plain text, without tags and with the common entities decoded. Null if no text is left.
CREATE MACRO strip_html(html) AS nullif(trim(regexp_replace(
    regexp_replace(html, '</?[A-Za-z][^<>]*>|&nbsp;', ' ', 'g')
        .replace('&quot;', '"').replace('&#39;', '''').replace('&lt;', '<').replace('&gt;', '>').replace('&amp;', '&'),
    '\s+', ' ', 'g'
)), '');
