{# No index made this faster: dbt reads all the current rows once, and closes a third of them. #}
{% snapshot versions %}
{{ config(unique_key='id', strategy='timestamp', updated_at='changed_at', hard_deletes='invalidate') }}
SELECT * FROM public.present
{% endsnapshot %}
