// Says where each instruction of a listing was written. `ra_ir.llvm.plugin.source` reads this.

#pragma once

#include "Listing.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/IR/DebugInfoMetadata.h"

namespace raopt {

inline std::string text(StringRef Bytes) { return json::isUTF8(Bytes) ? Bytes.str() : json::fixUTF8(Bytes); }

inline json::Object sourceLines(Listing &Code) {
  json::Value Body = std::move(Code.print()["body"]);
  MapVector<const DIFile *, unsigned> Numbers;
  auto Position = [&](const DIFile *File, unsigned Line) {
    return json::Array{Numbers.insert({File, Numbers.size()}).first->second, Line};
  };
  const DISubprogram *Own = Code.MF.getFunction().getSubprogram();
  json::Array Start = Position(Own->getFile(), Own->getLine()), Lines, Files;
  for (const MachineInstr *MI : Code.Lines) {
    json::Array Positions;
    for (const DILocation *At = MI ? MI->getDebugLoc().get() : nullptr; At; At = At->getInlinedAt())
      if (At->getLine() && (Positions.empty() || !At->getInlinedAt()))
        Positions.push_back(json::Value(Position(At->getFile(), At->getLine())));
    Lines.push_back(json::Value(std::move(Positions)));
  }
  for (auto [File, Number] : Numbers) {
    auto Sum = File ? File->getChecksum() : std::nullopt;
    Files.push_back(json::Array{File ? text(File->getFilename()) : "", File ? text(File->getDirectory()) : "",
                                Sum && Sum->Kind == DIFile::CSK_MD5 ? Sum->Value : ""});
  }
  return json::Object{{"body", std::move(Body)},
                      {"files", std::move(Files)},
                      {"start", std::move(Start)},
                      {"lines", std::move(Lines)}};
}

} // namespace raopt
