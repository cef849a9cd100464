%% Erlang's side of the actor benchmarks, with the workloads of ../../messaging/src/workload.rs.
-module(messaging).
-export([receiver/1, sender/1]).

-define(CHUNK_BYTES, 1048576).
-define(CHUNKS_IN_FLIGHT, 4).

%% Prints its node name, then serves until its standard input closes.
receiver([Actors]) ->
    Counters = [spawn(fun() -> count(0) end) || _ <- lists:seq(1, list_to_integer(Actors))],
    persistent_term:put(counters, Counters),
    io:format("~s~n", [node()]),
    eof = io:get_line(""),
    halt().

%% Runs a tenth of a workload to warm up, then all of it, and prints the figures as JSON.
sender([Receiver, Workload | Numbers]) ->
    [Count | Rest] = [list_to_integer(Number) || Number <- Numbers],
    Counters = erpc:call(list_to_atom(Receiver), persistent_term, get, [counters]),
    run(Workload, Counters, Count div 10, Rest),
    io:format("~s~n", [json:encode(run(Workload, Counters, Count, Rest))]),
    halt().

count(Count) ->
    receive
        <<_:64/binary>> ->
            count(Count + 1);
        {take_count, Asker} ->
            Asker ! {count, Count},
            count(0);
        {echo, Asker, Payload} ->
            Asker ! {echoed, Payload},
            count(Count);
        {measure, Asker, Chunk} ->
            Asker ! {length, byte_size(Chunk)},
            count(Count)
    end.

run("tell", Counters, Messages, []) ->
    Start = seconds(),
    tell_in_turn(Counters, Counters, payload(), Messages),
    [Counter ! {take_count, self()} || Counter <- Counters],
    Messages = lists:sum([receive {count, Count} -> Count end || _ <- Counters]),
    #{per_second => Messages / (seconds() - Start)};
run("ask", [Counter | _], Asks, [InFlight]) ->
    Start = seconds(),
    Ask = fun() -> time_asks(Counter, payload(), Asks div InFlight, 0, []) end,
    Latencies = results(start(InFlight, Ask)),
    Rate = InFlight * (Asks div InFlight) / (seconds() - Start),
    percentiles(lists:append(Latencies), #{per_second => Rate});
run("loaded", [Counter, Sink | _], Asks, []) ->
    Start = seconds(),
    Chunk = binary:copy(<<7>>, ?CHUNK_BYTES),
    Transfers = start(?CHUNKS_IN_FLIGHT, fun() -> transfer(Sink, Chunk, 0) end),
    Latencies = time_asks(Counter, payload(), Asks, 1, []),
    [Transfer ! stop || Transfer <- Transfers],
    Bytes = lists:sum(results(Transfers)),
    percentiles(Latencies, #{per_second => Bytes / (seconds() - Start)}).

tell_in_turn(_, _, _, 0) ->
    ok;
tell_in_turn([], All, Payload, Left) ->
    tell_in_turn(All, All, Payload, Left);
tell_in_turn([Counter | Rest], All, Payload, Left) ->
    Counter ! Payload,
    tell_in_turn(Rest, All, Payload, Left - 1).

%% A bare send and receive, which is faster than gen_server:call and its monitor.
time_asks(_, _, 0, _, Latencies) ->
    Latencies;
time_asks(Counter, Payload, Left, PauseMilliseconds, Latencies) ->
    Start = erlang:monotonic_time(nanosecond),
    Counter ! {echo, self(), Payload},
    receive {echoed, Echoed} -> Payload = Echoed end,
    Latency = erlang:monotonic_time(nanosecond) - Start,
    PauseMilliseconds > 0 andalso timer:sleep(PauseMilliseconds),
    time_asks(Counter, Payload, Left - 1, PauseMilliseconds, [Latency | Latencies]).

transfer(Sink, Chunk, Bytes) ->
    Sink ! {measure, self(), Chunk},
    Total = receive {length, Length} -> Bytes + Length end,
    receive stop -> Total after 0 -> transfer(Sink, Chunk, Total) end.

start(Count, Work) ->
    Parent = self(),
    [spawn_link(fun() -> Parent ! {self(), Work()} end) || _ <- lists:seq(1, Count)].

results(Workers) ->
    [receive {Worker, Result} -> Result end || Worker <- Workers].

percentiles(Nanoseconds, Figures) ->
    Sorted = lists:sort(Nanoseconds),
    At = fun(Rank) -> lists:nth(length(Sorted) * Rank div 100 + 1, Sorted) / 1.0e9 end,
    Figures#{p50 => At(50), p99 => At(99)}.

payload() ->
    binary:copy(<<7>>, 64).

seconds() ->
    erlang:monotonic_time(nanosecond) / 1.0e9.
