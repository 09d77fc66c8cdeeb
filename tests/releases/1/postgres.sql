--
-- PostgreSQL database dump
--

\restrict C5HeD2ziaHzI6loabCl1h68pXfSS0feVI2OWRabRZ3bIl5YjisnqYyeUBPgC7jO

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: alembic_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: cells; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.cells (
    id bigint NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    mode text NOT NULL
);


--
-- Name: cells_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.cells_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: cells_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.cells_id_seq OWNED BY public.cells.id;


--
-- Name: environments; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.environments (
    id bigint NOT NULL,
    series_id bigint NOT NULL,
    digest bytea NOT NULL,
    framework text NOT NULL,
    version text NOT NULL,
    backend text NOT NULL,
    device text NOT NULL,
    arch text NOT NULL,
    variant json NOT NULL
);


--
-- Name: environments_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.environments_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: environments_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.environments_id_seq OWNED BY public.environments.id;


--
-- Name: jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.jobs (
    id text NOT NULL,
    state text NOT NULL,
    op text NOT NULL,
    dtype text NOT NULL,
    framework text NOT NULL,
    mode text NOT NULL,
    device text,
    version text,
    case_name text,
    worker_id text,
    note text,
    run text,
    pending_key text,
    token_id bigint NOT NULL,
    attempts integer NOT NULL,
    declined_by json NOT NULL,
    created_at timestamp without time zone NOT NULL,
    deadline timestamp without time zone
);


--
-- Name: notes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.notes (
    id text NOT NULL,
    source text NOT NULL,
    content json NOT NULL,
    created_at timestamp without time zone NOT NULL,
    removed_at timestamp without time zone
);


--
-- Name: results; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.results (
    id bigint NOT NULL,
    digest bytea NOT NULL,
    cell_id bigint NOT NULL,
    status text NOT NULL,
    body text NOT NULL
);


--
-- Name: results_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.results_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: results_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.results_id_seq OWNED BY public.results.id;


--
-- Name: runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.runs (
    id bigint NOT NULL,
    report_id text NOT NULL,
    digest bytea NOT NULL,
    environment_id bigint NOT NULL,
    token_id bigint,
    source text NOT NULL,
    device_name text NOT NULL,
    details json NOT NULL,
    finished_at timestamp without time zone NOT NULL,
    received_at timestamp without time zone NOT NULL,
    counts json NOT NULL,
    manifest bytea NOT NULL,
    known_cells bytea NOT NULL,
    unknown_cells bytea NOT NULL,
    retracted_at timestamp without time zone
);


--
-- Name: runs_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: runs_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;


--
-- Name: series; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.series (
    id bigint NOT NULL,
    digest bytea NOT NULL
);


--
-- Name: series_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.series_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: series_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.series_id_seq OWNED BY public.series.id;


--
-- Name: state; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.state (
    id bigint NOT NULL,
    revision bigint NOT NULL,
    generation bigint NOT NULL
);


--
-- Name: state_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.state_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: state_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.state_id_seq OWNED BY public.state.id;


--
-- Name: tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tokens (
    id bigint NOT NULL,
    name text NOT NULL,
    scope text NOT NULL,
    digest bytea NOT NULL,
    created_at timestamp without time zone NOT NULL,
    revoked_at timestamp without time zone
);


--
-- Name: tokens_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.tokens_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: tokens_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.tokens_id_seq OWNED BY public.tokens.id;


--
-- Name: transitions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.transitions (
    cell_id bigint NOT NULL,
    series_id bigint NOT NULL,
    run_id bigint NOT NULL,
    is_known boolean NOT NULL,
    result_id bigint NOT NULL
);


--
-- Name: workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.workers (
    id text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    token_id bigint NOT NULL,
    environments json NOT NULL,
    last_contact timestamp without time zone NOT NULL
);


--
-- Name: cells id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cells ALTER COLUMN id SET DEFAULT nextval('public.cells_id_seq'::regclass);


--
-- Name: environments id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.environments ALTER COLUMN id SET DEFAULT nextval('public.environments_id_seq'::regclass);


--
-- Name: results id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results ALTER COLUMN id SET DEFAULT nextval('public.results_id_seq'::regclass);


--
-- Name: runs id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);


--
-- Name: series id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.series ALTER COLUMN id SET DEFAULT nextval('public.series_id_seq'::regclass);


--
-- Name: state id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.state ALTER COLUMN id SET DEFAULT nextval('public.state_id_seq'::regclass);


--
-- Name: tokens id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens ALTER COLUMN id SET DEFAULT nextval('public.tokens_id_seq'::regclass);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.alembic_version (version_num) FROM stdin;
0001
\.


--
-- Data for Name: cells; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.cells (id, op, dtype, mode) FROM stdin;
1	mul	float16	forward
2	mul	float8_e4m3fn	forward
3	exp	float16	forward
4	exp	float8_e4m3fn	forward
5	mul	float16	backward
6	my.op	int3	forward
\.


--
-- Data for Name: environments; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.environments (id, series_id, digest, framework, version, backend, device, arch, variant) FROM stdin;
1	1	\\x672df48af2383109b2dbc7425e6efc2fc2fbbe0ebab7da12347ef3a8c17358d3	torch	2.13.0+cpu	cpu	x86_64-avx512	x86_64-avx512	{}
2	2	\\x4b995530cb1bbdd49e1c4ec2ffeaeeb5876b85939f734e591d3bf9c00314b4d2	torch	2.8.0	cuda	h100	sm90	{}
3	3	\\x08b6b471e44346db11de7a8dd67b4dc8d6b6d83a9be7de427028075fc35352ee	torch	2.13.0	cuda	h100	sm90	{"toolkit": "12.6"}
4	4	\\xcdc1f2972d584ac25d6f1bf4c61e0047161a14b75d26f9c68d0efd2ef8428be9	torch	2.13.0+cu126	cuda	h200	sm90	{}
5	5	\\x6e2836fa50830edc69b36526ecffcb697717b2b80e1f5e5787460a6ebbc88e8b	torch	2.14.0.dev20260101	rocm	mi300x	gfx942	{}
6	6	\\x173084bc3af882669e28106f4eed02f2612fa3883c88d5a4e9f8ea66f216ba92	jax	0.10.2	cpu	x86_64-avx2	x86_64-avx2	{}
7	2	\\x6bcb19b6331e6215e16f1852a090aae5aebfeaec24ba468abfbe9dcefe74029e	torch	2.13.0	cuda	h100	sm90	{}
\.


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.jobs (id, state, op, dtype, framework, mode, device, version, case_name, worker_id, note, run, pending_key, token_id, attempts, declined_by, created_at, deadline) FROM stdin;
3100a8ca-4968-49b1-bdb7-aff91f334394	done	exp	float16	torch	forward	h100	\N	\N	\N	\N	a7df4091-8f21-4dfb-9fe6-cef74de27084	\N	2	1	[]	2026-12-25 19:14:46.080223	\N
\.


--
-- Data for Name: notes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.notes (id, source, content, created_at, removed_at) FROM stdin;
5f516b3d-d6ba-5362-96e2-b0e021e72aff	admin	{"text": "Kept", "url": "https://example.org/1", "framework": null, "ops": ["mul"], "dtypes": [], "device": "cuda"}	2026-12-25 19:14:45.126854	\N
ad9b6273-7425-5518-8de0-c0f07c478e35	admin	{"text": "Removed", "url": "https://example.org/1", "framework": null, "ops": ["mul"], "dtypes": [], "device": "cuda"}	2026-12-25 19:14:45.139782	2026-12-25 19:14:45.822159
\.


--
-- Data for Name: results; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.results (id, digest, cell_id, status, body) FROM stdin;
1	\\xa48db22bd73a88eae5b2bbe8dfb64ec3939de0c9e4b50cef6da8ff01e7c676ae	1	supported	{"op":"mul","dtype":"float16","mode":"forward","probe":"1.1","status":"supported","reference":"NumPy","traits":{"subnormals":"kept"},"cases":[{"name":"tensor with tensor","status":"supported"},{"name":"transposed","status":"supported"},{"name":"broadcast row","status":"supported"},{"name":"broadcast column","status":"supported"},{"name":"Python scalar","status":"supported"},{"name":"0-dim operand","status":"supported"},{"name":"0-dim operand first","status":"supported"},{"name":"one-element operand","status":"supported"},{"name":"signed zeros","status":"supported","kind":"edge"},{"name":"extremes","status":"supported","kind":"edge"},{"name":"subnormals","status":"supported","kind":"edge"},{"name":"non-finite","status":"supported","kind":"edge"},{"name":"many values","status":"supported","kind":"edge"},{"name":"empty","status":"supported","kind":"edge"},{"name":"with float32","status":"supported","kind":"edge"},{"name":"0-dim float32","status":"supported","kind":"edge"},{"name":"0-dim float32 first","status":"incorrect","kind":"edge","reason":"wrong value at [0]: expected 512.0, got inf (1 of 1 wrong)"}],"caveats":[{"name":"0-dim float32 first","status":"incorrect","kind":"edge","reason":"wrong value at [0]: expected 512.0, got inf (1 of 1 wrong)","input":"x=65536.0 (0-dim float32), y=[0.0078125] (float16, shape 1)","expected":"512.0","observed":"inf"}]}
2	\\x224f16d1b68e25e4907338edc1a8cfca9e03d33509d188275e5d00e26aa274a9	2	partial	{"op":"mul","dtype":"float8_e4m3fn","mode":"forward","probe":"1.1","status":"partial","reason":"refused: Python scalar, 0-dim operand, one-element operand. NotImplementedError: \\"mul_cpu_reduced_float\\" not implemented for 'Float8_e4m3fn'","reference":"NumPy","traits":{"subnormals":"kept"},"cases":[{"name":"tensor with tensor","status":"supported"},{"name":"transposed","status":"supported"},{"name":"broadcast row","status":"supported"},{"name":"broadcast column","status":"supported"},{"name":"Python scalar","status":"unsupported","reason":"NotImplementedError: \\"mul_cpu_reduced_float\\" not implemented for 'Float8_e4m3fn'"},{"name":"0-dim operand","status":"unsupported","reason":"NotImplementedError: \\"mul_cpu_reduced_float\\" not implemented for 'Float8_e4m3fn'"},{"name":"0-dim operand first","status":"supported"},{"name":"one-element operand","status":"unsupported","reason":"NotImplementedError: \\"mul_cpu_reduced_float\\" not implemented for 'Float8_e4m3fn'"},{"name":"signed zeros","status":"supported","kind":"edge"},{"name":"extremes","status":"supported","kind":"edge"},{"name":"subnormals","status":"supported","kind":"edge"},{"name":"non-finite","status":"supported","kind":"edge"},{"name":"every pair","status":"supported","kind":"edge"},{"name":"empty","status":"supported","kind":"edge"},{"name":"with float32","status":"unsupported","kind":"edge","reason":"RuntimeError: Promotion for Float8 Types is not supported, attempted to promote Float8_e4m3fn and Float"},{"name":"0-dim float32","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"mul_cpu_reduced_float\\" not implemented for 'Float8_e4m3fn'"},{"name":"0-dim float32 first","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"mul_cpu_reduced_float\\" not implemented for 'Float8_e4m3fn'"}]}
3	\\x8769ed0952f1749bc09f9afaf647a6cb7953b973015749502348940b319ab8d8	3	supported	{"op":"exp","dtype":"float16","mode":"forward","probe":"1.1","status":"supported","reference":"NumPy","traits":{"subnormals":"kept"},"cases":[{"name":"vector","status":"supported"},{"name":"transposed","status":"supported"},{"name":"0-dim","status":"supported"},{"name":"signed zeros","status":"supported","kind":"edge"},{"name":"extremes","status":"supported","kind":"edge"},{"name":"subnormals","status":"supported","kind":"edge"},{"name":"non-finite","status":"supported","kind":"edge"},{"name":"every input","status":"supported","kind":"edge"},{"name":"empty","status":"supported","kind":"edge"}]}
4	\\x39056136dd78c574c20e74924272afb471099aa35196b97f0da2363908037846	4	unsupported	{"op":"exp","dtype":"float8_e4m3fn","mode":"forward","probe":"1.1","status":"unsupported","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'","cases":[{"name":"vector","status":"unsupported","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"transposed","status":"unsupported","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"0-dim","status":"unsupported","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"signed zeros","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"extremes","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"subnormals","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"non-finite","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"every input","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"},{"name":"empty","status":"unsupported","kind":"edge","reason":"NotImplementedError: \\"exp_vml_cpu\\" not implemented for 'Float8_e4m3fn'"}]}
5	\\x538d649bd2810fc016658b1a31b8031a1f7173cd165151be158fe0d67105b778	1	unsupported	{"op":"mul","dtype":"float16","mode":"forward","probe":"1","status":"unsupported","reason":"no kernel","blocked_by":"add"}
6	\\x7a5f06e61be257e4aabc0e3cc16d681a43f16f0d7655ce1610e65bb46ae6f4d2	1	supported	{"op":"mul","dtype":"float16","mode":"forward","probe":"1","status":"supported","reference":"NumPy","traits":{"overflow":"inf"},"caveats":[{"name":"0-dim","status":"incorrect","kind":"edge","reason":"é \\"","expected":"nan","observed":"0"}]}
7	\\x018e3f89b91aecfa74b06437784ed8a0224fb54f14f26ec93a6724ad5e57e7bc	5	crash	{"op":"mul","dtype":"float16","mode":"backward","probe":"1","status":"crash"}
8	\\x5fce781b9c46845587d22d10737f68243b5dfc3ffb30d4048dee9463147171cb	3	unknown	{"op":"exp","dtype":"float16","mode":"forward","probe":"1","status":"unknown"}
9	\\xd6cd81ad8099358c162334455d615286c131363b658d657b4c8064b513649bcb	6	incorrect	{"op":"my.op","dtype":"int3","mode":"forward","probe":"1","status":"incorrect","cases":[{"name":"0-dim","status":"incorrect","kind":"edge","reason":"é \\"","expected":"nan","observed":"0"}]}
10	\\x6133ea805db1c6c7dec8f75e11928bce1581f3c0362b2b29d58032a7abda2274	1	partial	{"op":"mul","dtype":"float16","mode":"forward","probe":"1","status":"partial"}
11	\\x234b57b977935e94bd989994e904c1fd50eb2da5da2b84ac2b9696bb3e5e167c	3	fallback	{"op":"exp","dtype":"float16","mode":"forward","probe":"1","status":"fallback"}
12	\\xce6e30accb57b33010715bda183cc8a9d2411373d621848da2cdf06fa7cebbc2	1	supported	{"op":"mul","dtype":"float16","mode":"forward","probe":"1","status":"supported"}
13	\\xdbc6f402f174899dff76c44a0afcec215a0b7730e1a959f51f737f737f72b355	1	crash	{"op":"mul","dtype":"float16","mode":"forward","probe":"1","status":"crash"}
14	\\x82f92243ac2c3dea14d448ef6cfc1e464b6d5b93ee6d45ce98fe9443071019de	3	supported	{"op":"exp","dtype":"float16","mode":"forward","probe":"1","status":"supported"}
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.runs (id, report_id, digest, environment_id, token_id, source, device_name, details, finished_at, received_at, counts, manifest, known_cells, unknown_cells, retracted_at) FROM stdin;
1	cd17d84c-7058-4ed0-954d-dcd5b6b8bdcd	\\x94a6ec175a50ef5af2c1dbcbdbcba507bf400d9eeb8fcc33e4ed45243f290b05	1	1	upload	AMD EPYC	{"numpy": "2.4.6", "python": "3.11.7", "system": "Linux"}	2026-12-25 19:14:42.27519	2026-12-25 19:14:44.834829	{"supported": 2, "partial": 1, "unsupported": 1}	\\x789c63648000461c340000700005	\\x789c930300001f001f	\\x789c63000000010001	\N
2	f4486cf9-71fe-4304-bd17-768fdfffa6ec	\\x08e291c395d0eab877b04d74aaf0b2608360e47e8a59a155c7aef3f4550da261	2	1	upload	NVIDIA H100 80GB HBM3	{}	2026-01-01 10:00:00	2026-12-25 19:14:45.042023	{"unsupported": 1}	\\x789c636580000000300006	\\x789c63020000030003	\\x789c63000000010001	\N
3	7c536b4c-5799-447e-8757-d9ca62f1311c	\\x72f82f0e8cf7cebc4f09b20bc7d6bd436351c6b3106e8cb998de98583fa53c3a	3	1	upload	NVIDIA H100 80GB HBM3	{"driver": "550"}	2026-01-01 10:00:00	2026-12-25 19:14:45.052502	{"supported": 1, "crash": 1, "unknown": 1, "incorrect": 1}	\\x789c63638000461c34000110000a	\\x789c4b020000630063	\\x789ce3000000090009	\N
4	4a0d9b74-17d3-4355-9a4b-4a1792ec865c	\\x0c8f3ab0cd88c5b7ba440fe575e274ef55360e3cee551228ecd37399380153d7	4	1	upload	NVIDIA H200	{}	2026-01-01 10:00:00	2026-12-25 19:14:45.062148	{"partial": 1, "fallback": 1}	\\x789ce362800046280d0000b8000c	\\x789ce30200000b000b	\\x789c63000000010001	\N
5	d8f193cb-68ce-48f4-9248-b70b6816dcbd	\\xb741d81aa31c879eb2bf82bfdabb0cd93e19f21cc32670b177f8f60f417c8dcd	5	1	upload	AMD Instinct MI300X	{}	2026-01-01 10:00:00	2026-12-25 19:14:45.071976	{"supported": 1}	\\x789ce3618000000068000d	\\x789c63020000030003	\\x789c63000000010001	\N
6	6fb69553-1584-4abc-8e38-d98cf7fa2a79	\\xa8efa5ce45e5dc9409c06b43d4b9382b84c41ac02fc161d0627aaf6ba542f99c	6	1	upload	AMD EPYC	{}	2026-01-01 10:00:00	2026-12-25 19:14:45.081221	{"supported": 1}	\\x789ce3618000000068000d	\\x789c63020000030003	\\x789c63000000010001	\N
7	18fd3238-3aa7-471a-bf2e-1384b95cf661	\\x001da756bb2d8bcbfab48dd6f4902e97946c1d632f8db3637aa638b067a42f08	7	1	upload	NVIDIA H100 80GB HBM3	{}	2026-01-09 10:00:00	2026-12-25 19:14:45.091828	{"crash": 1}	\\x789ce3658000000070000e	\\x789c63020000030003	\\x789c63000000010001	2026-12-25 19:14:45.109843
8	a7df4091-8f21-4dfb-9fe6-cef74de27084	\\x66be69eb1a6fbb411d111c9b51c30bd907bab84f785afcb18c3db9ca1b2c69eb	7	2	upload	NVIDIA H100 80GB HBM3	{}	2026-01-02 10:00:00	2026-12-25 19:14:46.109394	{"supported": 1}	\\x789ce3638000000078000f	\\x789ce3000000090009	\\x789c63000000010001	\N
\.


--
-- Data for Name: series; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.series (id, digest) FROM stdin;
1	\\xcc57b23b590a7cb2eabef62f35381cd431af006966018acb0ae54445c5fd04f6
2	\\x7ed51944b3d07e1309133aee1596ab68a022705227e8439b48d5493e2ab49ef3
3	\\x862a318ed7ef153758239ffd27832d956eb77de0cece77c1f445ec1f20920d9c
4	\\x5b6095dff5c5b2a9ab9de022cae1775122494e06f101f6e80b653045c24b2c9b
5	\\x35c6081a94dd233561ccaa9ee30395965fd1db48d9fc7c0a85eea14f32357916
6	\\x44e3386b74c60308a9f0993e52f99757b8d57fe11f58385c029b930f8e8df655
\.


--
-- Data for Name: state; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.state (id, revision, generation) FROM stdin;
1	1	1
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tokens (id, name, scope, digest, created_at, revoked_at) FROM stdin;
1	upload-a4302586-41f8-4157-8f84-bbb2a8bc7e9b	upload	\\xb9c835865c06f5c6352b6d496fe8170f8193214888d3f51cfc76056c5dd8bb8b	2026-12-25 19:14:42.872727	\N
2	admin	admin	\\xba4a4661967b33e411140dc11c8518f50528635ea530f49789255bf3972d9812	2026-12-25 19:14:42.878097	\N
3	revoked	upload	\\x8b7d3ddbfec19b9ed8b7ec512ba9127d24de830f3c13ab6086d99053d7884701	2026-12-25 19:14:42.879653	2026-12-25 19:14:43.884316
\.


--
-- Data for Name: transitions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.transitions (cell_id, series_id, run_id, is_known, result_id) FROM stdin;
1	1	1	t	1
1	2	2	t	5
1	3	3	t	6
1	4	4	t	10
1	5	5	t	12
1	6	6	t	12
2	1	1	t	2
3	1	1	t	3
3	2	8	t	14
3	3	3	f	8
3	4	4	t	11
4	1	1	t	4
5	3	3	t	7
6	3	3	t	9
\.


--
-- Data for Name: workers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.workers (id, name, state, token_id, environments, last_contact) FROM stdin;
e112f5a5-3551-4c63-b973-4114f1ab2fd4	admin	offline	2	[{"framework": "torch", "version": "2.13.0", "backend": "cuda", "device_name": "NVIDIA H100 80GB HBM3", "arch": "sm90", "variant": {}, "details": {}, "model": "h100"}]	2026-12-25 19:14:46.12305
\.


--
-- Name: cells_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.cells_id_seq', 7, false);


--
-- Name: environments_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.environments_id_seq', 8, false);


--
-- Name: results_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.results_id_seq', 15, false);


--
-- Name: runs_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.runs_id_seq', 9, false);


--
-- Name: series_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.series_id_seq', 7, false);


--
-- Name: state_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.state_id_seq', 1, false);


--
-- Name: tokens_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.tokens_id_seq', 4, false);


--
-- Name: alembic_version alembic_version_pkc; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


--
-- Name: cells pk_cells; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cells
    ADD CONSTRAINT pk_cells PRIMARY KEY (id);


--
-- Name: environments pk_environments; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.environments
    ADD CONSTRAINT pk_environments PRIMARY KEY (id);


--
-- Name: jobs pk_jobs; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);


--
-- Name: notes pk_notes; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.notes
    ADD CONSTRAINT pk_notes PRIMARY KEY (id);


--
-- Name: results pk_results; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT pk_results PRIMARY KEY (id);


--
-- Name: runs pk_runs; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT pk_runs PRIMARY KEY (id);


--
-- Name: series pk_series; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.series
    ADD CONSTRAINT pk_series PRIMARY KEY (id);


--
-- Name: state pk_state; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.state
    ADD CONSTRAINT pk_state PRIMARY KEY (id);


--
-- Name: tokens pk_tokens; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (id);


--
-- Name: transitions pk_transitions; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.transitions
    ADD CONSTRAINT pk_transitions PRIMARY KEY (cell_id, series_id, run_id);


--
-- Name: workers pk_workers; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);


--
-- Name: cells uq_cells_op_dtype_mode; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cells
    ADD CONSTRAINT uq_cells_op_dtype_mode UNIQUE (op, dtype, mode);


--
-- Name: environments uq_environments_digest; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.environments
    ADD CONSTRAINT uq_environments_digest UNIQUE (digest);


--
-- Name: jobs uq_jobs_pending_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT uq_jobs_pending_key UNIQUE (pending_key);


--
-- Name: results uq_results_digest; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT uq_results_digest UNIQUE (digest);


--
-- Name: runs uq_runs_report_id; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT uq_runs_report_id UNIQUE (report_id);


--
-- Name: series uq_series_digest; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.series
    ADD CONSTRAINT uq_series_digest UNIQUE (digest);


--
-- Name: tokens uq_tokens_digest; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT uq_tokens_digest UNIQUE (digest);


--
-- Name: ix_jobs_deadline; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_jobs_deadline ON public.jobs USING btree (deadline);


--
-- Name: ix_runs_environment_id_finished_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_runs_environment_id_finished_at ON public.runs USING btree (environment_id, finished_at);


--
-- Name: ix_transitions_series_id_run_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX ix_transitions_series_id_run_id ON public.transitions USING btree (series_id, run_id);


--
-- Name: environments fk_environments_series_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.environments
    ADD CONSTRAINT fk_environments_series_id FOREIGN KEY (series_id) REFERENCES public.series(id);


--
-- Name: jobs fk_jobs_token_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_token_id FOREIGN KEY (token_id) REFERENCES public.tokens(id);


--
-- Name: results fk_results_cell_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_cell_id FOREIGN KEY (cell_id) REFERENCES public.cells(id);


--
-- Name: runs fk_runs_environment_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT fk_runs_environment_id FOREIGN KEY (environment_id) REFERENCES public.environments(id);


--
-- Name: runs fk_runs_token_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT fk_runs_token_id FOREIGN KEY (token_id) REFERENCES public.tokens(id);


--
-- Name: transitions fk_transitions_cell_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.transitions
    ADD CONSTRAINT fk_transitions_cell_id FOREIGN KEY (cell_id) REFERENCES public.cells(id);


--
-- Name: transitions fk_transitions_result_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.transitions
    ADD CONSTRAINT fk_transitions_result_id FOREIGN KEY (result_id) REFERENCES public.results(id);


--
-- Name: transitions fk_transitions_run_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.transitions
    ADD CONSTRAINT fk_transitions_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id);


--
-- Name: transitions fk_transitions_series_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.transitions
    ADD CONSTRAINT fk_transitions_series_id FOREIGN KEY (series_id) REFERENCES public.series(id);


--
-- Name: workers fk_workers_token_id; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.workers
    ADD CONSTRAINT fk_workers_token_id FOREIGN KEY (token_id) REFERENCES public.tokens(id);


--
-- PostgreSQL database dump complete
--

\unrestrict C5HeD2ziaHzI6loabCl1h68pXfSS0feVI2OWRabRZ3bIl5YjisnqYyeUBPgC7jO

