// Parses, changes and prints JSON, and catches each kind of error that the library throws.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

using nlohmann::json;

template <class Action> static void attempt(const char *name, Action action) {
    try {
        std::cout << name << ": " << action() << "\n";
    } catch (const json::parse_error &error) {
        std::cout << name << " fails at byte " << error.byte << ": " << error.what() << "\n";
    } catch (const json::exception &error) {
        std::cout << name << " fails with " << error.id << ": " << error.what() << "\n";
    }
}

int main() {
    json shop = json::parse(R"({"name": "caf\u00e9", "open": true, "prices": [1.5, 2e-3, -7, 18446744073709551615],
                                "staff": {"ann": {"age": 41}, "bo": null}})");
    for (const char *text : {"[1, 2", "{\"a\" 1}", "\"\\ud800\"", "1e999", "[[[tru]]]", "[0.1, {\"b\": []}]"})
        attempt(text, [&] { return json::parse(text); });
    attempt("key", [&] { return shop.at("closed"); });
    attempt("index", [&] { return shop["prices"].at(9); });
    attempt("type", [&] { return shop["name"].get<int>(); });
    attempt("pointer", [&] { return shop.at(json::json_pointer("/staff/ann/age")); });
    attempt("bad pointer", [&] { return shop.at(json::json_pointer("staff")); });
    attempt("utf-8", [&] { return json("\xff").dump(); });
    json later = shop;
    later["staff"].erase("bo");
    later["prices"].push_back(std::map<std::string, double>{{"tea", 1 / 3.0}});
    attempt("diff", [&] { return json::diff(shop, later); });
    attempt("patch", [&] { return shop.patch(json::diff(shop, later)) == later; });
    attempt("bad patch", [&] { return shop.patch(R"([{"op": "test", "path": "/open", "value": 0}])"_json); });
    attempt("flat", [&] { return later.flatten().unflatten().dump(2); });
    auto bytes = json::to_cbor(later);
    attempt("cbor", [&] { return json::from_cbor(bytes); });
    bytes.resize(bytes.size() / 2);
    attempt("half of it", [&] { return json::from_cbor(bytes); });
    attempt("msgpack", [&] { return json::from_msgpack(json::to_msgpack(shop)); });
}
